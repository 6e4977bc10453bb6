"""Results as flat tables, for spreadsheets and R."""
