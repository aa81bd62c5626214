"""Results for people to read: tables, and HTML pages."""
