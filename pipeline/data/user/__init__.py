"""Readers for a user's own corpus and task files.

People save the same data in many forms. Each form is either read as a clean file would be, or refused with a message
that names the setting or the edit that solves the problem.

The layers, from the bottom: `encodings` turns bytes into text, `delimited` and `tables` turn files into `records`,
`roles` finds what each column holds, and `cells` and `labels` interpret the values. `documents` and `corpus` build a
corpus from these, `tasks` builds a task, and `inspection` shows either to the user.
"""
