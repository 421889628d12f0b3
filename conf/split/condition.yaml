name: condition
