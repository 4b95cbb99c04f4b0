"""Where a test keeps its tables, and what each reader needs to get there."""

import uuid
from urllib.parse import urlsplit

import pyarrow as pa
from deltalake import write_deltalake
from pyarrow import fs

REGION = "us-east-1"


class Store:
    """A location is a plain path or an s3:// URL, and never percent-encoded."""

    def location(self, name):
        return f"{self.root}/{name}"

    def key(self, location):
        return location.removeprefix("s3://")

    def sizes(self, folder):
        """The size of each file below the folder, by its path from there."""
        found = self.filesystem.get_file_info(
            fs.FileSelector(self.key(folder), recursive=True, allow_not_found=True)
        )
        return {file.path.removeprefix(f"{self.key(folder)}/"): file.size for file in found if file.is_file}

    def data_files(self, table):
        names = (name for name in self.sizes(table) if name.endswith(".parquet") and "_delta_log" not in name)
        return sorted(f"{table}/{name}" for name in names)

    def append(self, table, *ids):
        """As another engine does, by path."""
        write_deltalake(table, pa.table({"id": ids}), mode="append", storage_options=self.options)
        return table

    def read(self, file):
        with self.filesystem.open_input_file(self.key(file)) as stream:
            return stream.read()

    def write(self, file, content):
        if self.has_folders:
            self.filesystem.create_dir(file.rpartition("/")[0])
        with self.filesystem.open_output_stream(self.key(file), compression=None) as stream:
            stream.write(content)

    def remove_file(self, file):
        self.filesystem.delete_file(self.key(file))

    def remove_folder(self, folder):
        self.filesystem.delete_dir(self.key(folder))


class Disk(Store):
    has_folders = True
    duckdb_secret = None

    def __init__(self, folder):
        self.root = str(folder / "tables")
        self.warehouse = str(folder / "warehouse")
        self.filesystem = fs.LocalFileSystem()
        self.options = {}
        self.iceberg_properties = {}


class S3(Store):
    """Each client gets the endpoint and the keys, or it would ask AWS and the machine's metadata service."""

    has_folders = False

    def __init__(self, url):
        server = urlsplit(url)
        key, secret, host = server.username, server.password, f"{server.hostname}:{server.port}"
        endpoint, prefix = f"http://{host}", uuid.uuid4().hex
        self.root = f"s3://first/{prefix}"
        self.warehouse = f"s3://second/{prefix}"
        self.filesystem = fs.S3FileSystem(
            access_key=key, secret_key=secret, region=REGION, endpoint_override=endpoint
        )
        # The same names serve lakeshift as variables, and deltalake and Polars as storage options.
        self.options = {
            "aws_access_key_id": key,
            "aws_secret_access_key": secret,
            "aws_region": REGION,
            "aws_endpoint_url": endpoint,
            "aws_allow_http": "true",
        }
        self.iceberg_properties = {
            "s3.access-key-id": key,
            "s3.secret-access-key": secret,
            "s3.region": REGION,
            "s3.endpoint": endpoint,
        }
        self.duckdb_secret = (
            f"TYPE s3, KEY_ID '{key}', SECRET '{secret}', REGION '{REGION}', ENDPOINT '{host}', "
            "URL_STYLE 'path', USE_SSL false"
        )
