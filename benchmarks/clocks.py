"""CPU time of synchronising a simulated run, against its number of trials.

Run from the repository's root: python -m benchmarks.clocks
"""

import time

from tests.sync.lab import Lab

for trials in (30, 100, 300, 1000, 3000):
    lab = Lab(1, trials=trials)
    scans = lab.scan(0), lab.scan(1)
    events_s = {"on": lab.pulse_s, "off": lab.pulse_s + lab.flash_s, "response": lab.onset_s}
    triggers = lab.triggers(*(lab.train(time_s, name) for name, time_s in events_s.items()))
    started_s = time.process_time()
    timeline = lab.timeline(triggers, scans)
    spent_s = time.process_time() - started_s
    errors = lab.errors(timeline)
    print(
        f"{trials:5} trials: {spent_s:5.2f} s, {1e3 * spent_s / trials:.1f} ms a trial; "
        f"{errors.marked.sum()} in doubt, worst EEG time {errors.eeg_ms.max():.1f} ms"
    )
