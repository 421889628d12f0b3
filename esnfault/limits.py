"""How much input is accepted. Each limit lies well above real use."""

MAX_CHANNELS = 128  # read at once; a file may hold more
MAX_WINDOW = 2**20  # samples in one window or cycle
MAX_CLASSES = 1000
MAX_CYLINDERS = 32
MAX_RPM = 1e6
MAX_MODEL_BYTES = 2**31
MAX_VALUES = 2**30  # numbers held in memory from one file; a streamed file may be longer
MAX_COLUMNS = 4096  # in a text table or sheet
MAX_LINE = 2**20  # characters in one line of a signal table
MAX_WORKBOOK_BYTES = 2**30  # an XLSX file, unpacked
MAX_MANIFEST_BYTES = 2**26
# Batch normalisation has nothing to measure in a single item.
SMALLEST_BATCH = 2
