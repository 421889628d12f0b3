name: mvo
