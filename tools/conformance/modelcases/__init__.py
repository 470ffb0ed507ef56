"""Models of many kinds, as people export them. Each is a function that saves one and says how to call it."""
