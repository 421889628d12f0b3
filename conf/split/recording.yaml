name: recording
