# The single-stage ELM. The ridge is fixed, so that updates equal one fit on all the data.
name: ss_elm
ridge: 1.0e-10
