"""The file format and its writer, one decoder and one cursor, and the roll-up.

A *stream* is what one recorder wrote. Its files are its *parts*, and each line is a *record*.

- Writing: `writer.py` appends the records of `format.py`, and `packing.py` packs each full part.
- Reading: `reader.py` gives a part's records, and `frames.py` makes a *frame* of each sample.
  Tables and charts read whole columns instead, through `batches.py`.
- Summing up: `fold/` folds frames into a *roll-up*. That is stored as a *cache* at the start of
  each later part, and as a *bookmark* beside the last, so that a reader folds only what follows.
- Opening: `load.py` groups a folder's streams into *attempts*, which are the tries of a job, and
  those into *runs*, one for each command.
"""
