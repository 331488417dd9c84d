"""The user's own files, as people save them: read as the clean file would be, or refused with the way out."""
