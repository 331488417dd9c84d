"""Write tables as Markdown, LaTeX and CSV, and figures as PNG and PDF."""
