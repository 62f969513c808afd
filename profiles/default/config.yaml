# One failing subject must not stop the others.
keep-going: true
# What a killed job left is made again, and never taken for finished.
rerun-incomplete: true
# Not `code`, which would rerun everything after each install: the params hold a hash of the code.
rerun-triggers: [mtime, params, input]
