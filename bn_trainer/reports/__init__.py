"""HTML pages, figures, animations and printable floors."""
