"""The inspection ledger, and the columns that an exported worklist adds for the inspector."""

from parcelwalk.schemas.model import FLOAT, TEXT, Column, Table

LEDGER_FORMAT_VERSION = 1
OUTCOMES = ("confirmed", "dismissed", "revisit")

FORM_COLUMNS = (
    Column("outcome", TEXT, "`confirmed` (the discrepancy is real), `dismissed` (lawful, or none) or `revisit`."),
    Column("inspected_on", TEXT, "The date of the visit, as YYYY-MM-DD, if the inspector gave it."),
    Column("inspector", TEXT, "Who visited."),
    Column("note", TEXT, "The inspector's note."),
)
LAST_OUTCOME = Column("last_outcome", TEXT, "The parcel's outcome in the ledger when the worklist was exported.")

WORKLIST_COLUMNS = Table(
    "worklist",
    "A row of the file that `worklist` writes: the columns of `mismatches`, and these",
    (
        LAST_OUTCOME,
        *FORM_COLUMNS,
        Column("map_url", TEXT, "A link to the parcel on Kakao Map for a PNU, or else on OpenStreetMap.", True),
        Column("key_backup", TEXT, "In a CSV or workbook, `id:` and the key, which a spreadsheet cannot round.", True),
    ),
)

INSPECTIONS = Table(
    "inspections",
    "An inspection of a parcel. This table is in the SQLite ledger, and its rows are never changed or deleted",
    (
        Column("key", TEXT, "The parcel id when it was recorded, or its row number if the result has no ids."),
        Column("source", TEXT, "The source class with which it was inspected."),
        Column("target", TEXT, "The target class with which it was inspected."),
        *FORM_COLUMNS,
        Column("score", FLOAT, "Its score in the result at the time of the import. Null if it was not listed."),
        LAST_OUTCOME,
        Column("row_numbering", TEXT, "If `key` is a row number, the digest of the worklist in which it is valid."),
        Column("recorded_at", TEXT, "The time of the import (UTC)."),
        Column("file_name", TEXT, "The name of the imported file."),
    ),
)
