-- `digest` is the SHA-256 of the token, in hexadecimal. The token itself is stored nowhere.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    principal TEXT NOT NULL,
    comment TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT
);
