"""From numbers to tables, figures, pages and exports."""
