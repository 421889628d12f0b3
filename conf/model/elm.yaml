# The extreme learning machine on ss_elm's features. Its ridge is chosen by leave-one-out.
name: elm
