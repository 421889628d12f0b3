name: imvo
