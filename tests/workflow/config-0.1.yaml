# Every setting, with its default. A name ends in its unit: _s, _mm, _px, _hz, _uv.
# A file given with --configfile needs to hold only what differs.

data_dir: data                    # One folder for each subject. Left at this default and empty, a demo is simulated.
results_dir: results              # Where everything is written.
subjects: []                      # The subjects to process; empty for every one that is found.
positions: [A, B, C]              # Names for use without labels.csv, left to right in camera 1; sets the number of classes.
hand: right                       # The hand that moves. The group analysis mirrors the channels for a left one. One of: right, left.

files:                            # Names of the input files, with or without the suffix. * is any text; case is ignored.
  cam1: cam1                      # Camera 1's video, whose clock all results use; numbered parts (cam1-001) match too.
  cam2: cam2                      # Camera 2's video.
  eeg: eeg*                       # The EEG recording, in the run's folder or, for all runs, in the subject's.
  labels: labels                  # The table of labelled rests.
  corrections: corrections        # The table of corrected trials.
  calibration: calibration        # The calibration file, or the folder with the board's pictures or videos.

video:                            # Reading the videos.
  field_order: auto               # Which rows were exposed first; auto takes the file's flags and checks them by the motion. One of: auto, bottom_first, top_first, progressive.

tracking:                         # Finding the marker and the lamp.
  marker: bright                  # Whether the marker is brighter or darker than what surrounds it.
  cam1:                           # What is set by hand for one camera, in pixels of the full frame.
    marker_region_px: null        # Left, top, right, bottom of the box that the marker stays in; null: anywhere.
    marker_radius_px: null        # The marker's radius, to within a quarter; null: that of the clearest moving spot.
    min_contrast: null            # Least luma by which the marker differs from its ground; null: 0.3 of its usual contrast.
    ignore_px: []                 # Boxes (left, top, right, bottom) in which nothing is the marker or the lamp.
    lamp_px: auto                 # Left, top, right, bottom of the lamp; none if this camera does not see it. One of: auto, none.
    lamp_levels: null             # Mean luma of the lamp's box when dark and when lit; null: followed through the video.
  cam2:                           # What is set by hand for one camera, in pixels of the full frame.
    marker_region_px: null        # Left, top, right, bottom of the box that the marker stays in; null: anywhere.
    marker_radius_px: null        # The marker's radius, to within a quarter; null: that of the clearest moving spot.
    min_contrast: null            # Least luma by which the marker differs from its ground; null: 0.3 of its usual contrast.
    ignore_px: []                 # Boxes (left, top, right, bottom) in which nothing is the marker or the lamp.
    lamp_px: auto                 # Left, top, right, bottom of the lamp; none if this camera does not see it. One of: auto, none.
    lamp_levels: null             # Mean luma of the lamp's box when dark and when lit; null: followed through the video.

calibration:                      # Calibrating the cameras, or importing a calibration.
  board:                          # The calibration board. It has no default size: a guess would be a wrong scale.
    corners: null                 # Inner corners, across and down: one fewer than the squares each way.
    square_mm: null               # Side of one square, measured on the print.
    dictionary: null              # For a ChArUco board, its markers, such as DICT_4X4_50; null for a plain chessboard.
    marker_mm: null               # For a ChArUco board, the side of one marker.
  unit: null                      # Unit of length in an imported calibration; a file named calibration.toml is in mm if null. One of: mm, cm, m, inch.
  cameras: null                   # Which cameras of an imported calibration are camera 1 and 2: names, or DLT columns from 1.
  dlt_origin: null                # Image origin of DLT coefficients: top_left (DLTdv 8) or bottom_left (Argus, DLTdv 7).
  picture_px: [720, 576]          # Width and height of the pictures, for a calibration file that does not state them.
  max_epipolar_px: 1.0            # How far the two views of the resting marker may disagree, in a picture of 576 rows.

sync:                             # Synchronising the cameras.
  cam2_start_s: null              # Only where the offset is ambiguous: camera 1's time when camera 2 starts, within 1 s; one value, or {run: value}.

eeg:                              # The EEG's trigger and clock.
  trigger: null                   # An annotation's text, a channel, or "channel, code 1"; null: whichever matches the lamp.
  latency_s: 0.0                  # How long after the lamp lights the amplifier gets its trigger; negative if before.
  first_flash_s: null             # Only where the alignment is ambiguous: EEG time of the first filmed flash, within 1 s; one value, or {run: value}.

gaps:                             # Gaps in the 3-D track.
  max_fill_s: 0.1                 # Longest gap that is interpolated, and marked as filled.

moves:                            # What counts as a move.
  min_mm: 5.0                     # A move displaces the marker by more than this.
  onset_share: 0.1                # Onset and offset are where the speed crosses this share of the move's peak.

classifier:                       # The classifier that gives each field its position.
  method: discriminant            # The decision rule. One of: discriminant, bayes, fisher, min_distance, svm, least_squares, perceptron, parzen, knn, qnn, hybrid.
  model: null                     # A model.json from earlier results, to apply in place of training.
  min_scatter_mm: 1.5             # Least standard deviation of a position along any axis, however tight its rests are.
  scheme: largest                 # How fisher, min_distance, svm, least_squares and perceptron decide among three or more. One of: largest, one_vs_rest, one_vs_one.
  prototypes: 1                   # Prototypes for each position, for min_distance.
  kernel: linear                  # Kernel of svm. One of: linear, poly, rbf.
  degree: null                    # Of the polynomial. Empty: 1 for least_squares and perceptron, 2 for the poly kernel.
  sigma_mm: null                  # Width of the window of parzen. Empty: the scatter of the positions.
  k: null                         # Neighbours for knn, qnn and hybrid. Empty: the square root of the number of examples.
  q: null                         # One sum of memberships for all positions, in place of k, for qnn and hybrid.
  sigma_rule: smallest            # The window of hybrid: the smallest that holds enough, or a wider one if it is clearer. One of: smallest, margin.

trials:                           # Which moves belong to a pulse, and the trial's status.
  before_s: 1.0                   # A move belongs to a pulse if it begins at most this long before it.
  after_s: 3.0                    # A move belongs to a pulse if it begins at most this long after it.
  early_s: 0.1                    # A move that begins sooner than this after the pulse is early.
  min_confidence: 0.5             # A trial with less confidence in either of its rests is uncertain.

epochs:                           # The stretch of EEG that is cut around each onset and each pulse.
  tmin_s: -2.5                    # Start, relative to the event.
  tmax_s: 2.5                     # End, relative to the event.

cleaning:                         # Cleaning the continuous EEG.
  rename_channels: {}             # Electrodes for channels whose names do not tell, as in {Ch1: C3, Ch2: Cz}.
  channel_types: {}               # Types for channels whose names do not tell, as in {EXG1: eog}: eeg, eog, emg, ecg or misc.
  montage: auto                   # The name of one of MNE's built-in montages, or auto to find it from the channels.
  high_pass_hz: 0.1               # From 0.3 Hz up it distorts the readiness potential; null for none.
  low_pass_hz: null               # Null for none: each analysis limits its own band.
  line_hz: auto                   # Mains frequency, notched with its harmonics; auto finds 50 or 60 Hz, null leaves it in.
  max_rate_hz: 512.0              # Faster recordings are decimated to at most this rate.
  bad_channels: []                # Channels to treat as bad in every run, beside those that are found.
  find_bad_channels: true         # Look for flat, noisy and unconnected channels in each recording.
  reference: average              # The average of the scalp channels, as recorded, or a list of channels such as [M1, M2].
  eyes: auto                      # How eye artefacts are removed; auto takes ICA from 32 channels up, or if there is no EOG. One of: auto, ica, regression, none.
  seed: 0                         # Seed of the ICA.

rejection:                        # Rejecting bad epochs.
  peak_to_peak_uv: auto           # Largest range in any scalp channel; auto sets it from the subject's trials, null has none.

analysis:                         # Statistics and decoding.
  channels: [C3, Cz, C4]          # Where traces are drawn; the nearest electrode stands in for one that is absent.
  baseline_s: [-2.0, -0.5]        # The baseline of potentials and power, relative to the flash.
  settle_s: 0.5                   # A trial is analysed only if the thumb has rested this long when its baseline begins.
  move_window_s: [-0.5, 1.0]      # Where desynchronisation is measured and trials are decoded, relative to the onset.
  rebound_window_s: [1.0, 2.0]    # Where the rebound is measured, relative to the onset.
  test_window_s: [-1.0, 2.0]      # What the cluster tests and the decoding over time cover, relative to the onset.
  smoothing_s: 0.03               # SD of the Gaussian that smooths onset-locked potentials; 0.03 halves the power at 4.4 Hz.
  mu_hz: [8, 13]                  # The mu band.
  beta_hz: [15, 30]               # The beta band.
  laplacian: true                 # Measure power on the surface Laplacian, where there are 16 placed channels or more.
  permutations: 1000              # For each cluster test, and for decoding from the slow potentials of the whole window.
  costly_permutations: 200        # For decoding from band power, and for all decoding over time.
  cluster_threshold_p: 0.05       # Points with an uncorrected p-value below this form the clusters.
  folds: 5                        # Most folds of the cross-validation: whole runs if there are three or more, else blocks.
  min_trials: 20                  # With fewer trials there is no decoding score and no test between classes.
  min_class_trials: 5             # The same, for the trials of each class.
  pool_moves: checked             # Checked pools subjects by move only if their layouts agree; by_name trusts the names. One of: checked, by_name.
  seed: 0                         # Seed of the permutations.

export:                           # Copies of the results in other tools' formats.
  bids: false                     # A BIDS dataset in results/bids: EEG, events and motion on one time base.
  c3d: false                      # Each run's path and trials as C3D, in <subject>/export/c3d.
  trc: false                      # Each run's path as TRC for OpenSim, in <subject>/export/trc.
  eeglab: false                   # The epochs as EEGLAB sets, in <subject>/export/eeglab.
  frame: calibration              # Axes of the exported paths: the calibration's, the board's, or the three positions'.

overrides: {}                     # Any of the above for one subject, as in {sub-02: {epochs: {tmin_s: -1.5}}}.
