# The extreme learning machine on ss_elm's features. Its ridge is chosen by leave-one-out.
name: elm
search_space:
  hidden: {low: 8, high: 1024, integer: true, log: true}
search_budget: {universes: 6, iterations: 4}
