# One failing subject must not stop the others.
keep-going: true
# What a killed job left is made again, and never taken for finished.
rerun-incomplete: true
