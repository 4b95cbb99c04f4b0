-- `options` is JSON that says where to find a secret.
CREATE TABLE storage_credentials (
    name TEXT PRIMARY KEY,
    options TEXT NOT NULL,
    comment TEXT,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

-- Its securable is `location:name`.
CREATE TABLE external_locations (
    name TEXT PRIMARY KEY,
    url TEXT NOT NULL,
    credential TEXT NOT NULL,
    comment TEXT,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

-- When the statement that made or last refreshed the clone ended.
ALTER TABLE clones ADD COLUMN recorded_at BIGINT;
