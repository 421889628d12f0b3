name: cwru
window: 2048 # a bearing rig has no engine cycle
