-- The scheme that the location was typed with, if that is another name for the one in `location`: s3a, s3n or abfs.
-- It is kept apart because `location` is compared as text.
ALTER TABLE tables ADD COLUMN alias TEXT;
