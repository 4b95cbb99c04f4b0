-- The time zone of the session that made a view, in which its query goes on being meant.
ALTER TABLE views ADD COLUMN time_zone TEXT NOT NULL DEFAULT 'UTC';
