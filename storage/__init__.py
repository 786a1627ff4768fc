"""PostgreSQL: tables, migrations, views and bulk writes."""
