name: ucr
