-- For psql 15 or later: the role that Grafana reads through, which can change nothing.
\getenv password READER_PASSWORD
CREATE ROLE keepup_reader LOGIN PASSWORD :'password';
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO keepup_reader;
