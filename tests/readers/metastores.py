"""A schema in each metastore of .ci/servers, changed as other engines do, through clients that are not ours."""

import contextlib
import json
import socket
import struct
import time
import uuid
from typing import NamedTuple
from urllib.parse import urlsplit

import boto3
from hive_metastore import ThriftHiveMetastore
from hive_metastore import ttypes as hive
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport

from binary import PATIENCE_SECONDS
from stores import REGION

DELTA = {"spark.sql.sources.provider": "delta"}
EXTERNAL = {"EXTERNAL": "TRUE"}
SEQUENCE_FILES = "org.apache.hadoop.mapred.SequenceFileInputFormat"
PARQUET = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat"
SERDE = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"
OUTPUT_FORMAT = "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat"


class Entry(NamedTuple):
    table_type: str
    parameters: dict
    location: str
    serde_parameters: dict
    input_format: str = SEQUENCE_FILES
    partition_columns: tuple = ()

    @property
    def root(self):
        return self.serde_parameters["path"].removeprefix("file:")


def hadoop(location):
    return f"file:{location}" if location.startswith("/") else location


def by_trino(location):
    """The entry of a table that Trino manages, so that its DROP TABLE deletes the files."""
    location = hadoop(location)
    return Entry("MANAGED_TABLE", DELTA | {"location": location}, location, {"path": location})


def by_spark(location, scratch):
    placeholder = f"file:{scratch}/orders-__PLACEHOLDER__"
    return Entry("EXTERNAL_TABLE", DELTA | EXTERNAL, placeholder, {"path": hadoop(location)})


def by_hive(location, input_format=PARQUET, partition_columns=(), **parameters):
    parameters = EXTERNAL | parameters
    return Entry("EXTERNAL_TABLE", parameters, hadoop(location), {}, input_format, partition_columns)


class Metastore:
    def __init__(self, url):
        self.server, self.schema = urlsplit(url), f"s{uuid.uuid4().hex}"
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with contextlib.suppress(ConnectionRefusedError):
                socket.create_connection((self.server.hostname, self.server.port)).close()
                return
            assert time.monotonic() < deadline, f"{self.kind} did not start"
            time.sleep(0.3)


class Hive(Metastore):
    kind, alter_request = "hive", "alter_table_with_environment_context"

    def connect(self, lake, port):
        return f"CREATE CONNECTION c TYPE hive_metastore OPTIONS (uri 'thrift://127.0.0.1:{port}')"

    def call(self, method, *arguments):
        transport = TBufferedTransport(TSocket(self.server.hostname, self.server.port))
        transport.open()
        with contextlib.closing(transport):
            return getattr(ThriftHiveMetastore.Client(TBinaryProtocol(transport)), method)(*arguments)

    def denial(self):
        """The reply with a MetaException, which is the method's second exception."""
        name, message = self.alter_request.encode(), b"Permission denied: user [etl] does not have [ALTER]"
        head = struct.pack(">Ii", 0x80010002, len(name)) + name + struct.pack(">i", 1)
        return head + struct.pack(">bhbhi", 12, 2, 11, 1, len(message)) + message + b"\0\0"

    def create_schema(self):
        self.call("create_database", hive.Database(name=self.schema, parameters={}))

    def drop_schema(self):
        for name in self.names():
            self.call("drop_table", self.schema, name, False)
        with contextlib.suppress(hive.NoSuchObjectException):
            self.call("drop_database", self.schema, False, False)

    def names(self):
        return sorted(self.call("get_all_tables", self.schema))

    def create(self, name, entry):
        storage = hive.StorageDescriptor(
            cols=[hive.FieldSchema("id", "bigint", "the key")],
            location=entry.location,
            inputFormat=entry.input_format,
            outputFormat=OUTPUT_FORMAT,
            serdeInfo=hive.SerDeInfo(serializationLib=SERDE, parameters=entry.serde_parameters),
            numBuckets=-1,
        )
        table = hive.Table(
            name,
            self.schema,
            owner="etl",
            retention=7,
            sd=storage,
            partitionKeys=[hive.FieldSchema(*column) for column in entry.partition_columns],
            parameters=entry.parameters,
            tableType=entry.table_type,
        )
        self.call("create_table", table)

    def whole(self, name):
        """Every field, but those that the server keeps for itself."""
        table = self.call("get_table", self.schema, name)
        for key in ("transient_lastDdlTime", "numFiles", "totalSize"):
            table.parameters.pop(key, None)
        return table

    def entry(self, name):
        table = self.whole(name)
        return Entry(table.tableType, table.parameters, table.sd.location, table.sd.serdeInfo.parameters)

    def add_partition(self, name, values, location):
        storage = self.whole(name).sd
        storage.location = hadoop(location)
        self.call("add_partition", hive.Partition(values, self.schema, name, sd=storage, parameters={}))

    def rename(self, name, to):
        table = self.whole(name)
        table.tableName = to
        self.call("alter_table", self.schema, name, table)

    def drop(self, name):
        """With its files, if the server takes them for its own."""
        self.call("drop_table", self.schema, name, True)


class Glue(Metastore):
    kind, alter_request = "glue", "UpdateTable"

    def __init__(self, url):
        super().__init__(url)
        self.endpoint = f"http://{self.server.hostname}:{self.server.port}"
        keys = {"aws_access_key_id": self.server.username, "aws_secret_access_key": self.server.password}
        self.client = boto3.client("glue", REGION, endpoint_url=self.endpoint, **keys)

    def connect(self, lake, port):
        lake.environment |= {
            "CATALOG_AWS_ENDPOINT_URL_GLUE": f"http://127.0.0.1:{port}",
            "CATALOG_AWS_ACCESS_KEY_ID": self.server.username,
            "CATALOG_AWS_SECRET_ACCESS_KEY": self.server.password,
        }
        return (
            "CREATE STORAGE CREDENTIAL keys OPTIONS (env_prefix 'CATALOG_');"
            f"CREATE CONNECTION c TYPE glue OPTIONS (aws_region '{REGION}', credential 'keys')"
        )

    def denial(self):
        body = json.dumps(
            {"__type": "AccessDeniedException", "Message": "Permission denied: glue:UpdateTable"}
        )
        return f"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()

    def create_schema(self):
        self.client.create_database(DatabaseInput={"Name": self.schema})

    def drop_schema(self):
        with contextlib.suppress(self.client.exceptions.EntityNotFoundException):
            self.client.delete_database(Name=self.schema)

    def names(self):
        return sorted(
            table["Name"] for table in self.client.get_tables(DatabaseName=self.schema)["TableList"]
        )

    def create(self, name, entry):
        storage = {
            "Columns": [{"Name": "id", "Type": "bigint", "Comment": "the key"}],
            "Location": entry.location,
            "InputFormat": entry.input_format,
            "OutputFormat": OUTPUT_FORMAT,
            "NumberOfBuckets": -1,
            "SerdeInfo": {"SerializationLibrary": SERDE, "Parameters": entry.serde_parameters},
        }
        table = {
            "Name": name,
            "Owner": "etl",
            "Retention": 7,
            "StorageDescriptor": storage,
            "PartitionKeys": [{"Name": column, "Type": kind} for column, kind in entry.partition_columns],
            "Parameters": entry.parameters,
            "TableType": entry.table_type,
        }
        self.client.create_table(DatabaseName=self.schema, TableInput=table)

    def whole(self, name):
        """Every field, but those that the server keeps for itself."""
        table = self.client.get_table(DatabaseName=self.schema, Name=name)["Table"]
        own = ("CatalogId", "CreateTime", "DatabaseName", "UpdateTime", "VersionId")
        return {field: value for field, value in table.items() if field not in own}

    def entry(self, name):
        table = self.whole(name)
        storage = table["StorageDescriptor"]
        serde_parameters = storage["SerdeInfo"]["Parameters"]
        return Entry(table["TableType"], table["Parameters"], storage["Location"], serde_parameters)

    def add_partition(self, name, values, location):
        partition = {"Values": values, "StorageDescriptor": {"Location": hadoop(location)}}
        self.client.create_partition(DatabaseName=self.schema, TableName=name, PartitionInput=partition)

    def rename(self, name, to):
        self.client.create_table(DatabaseName=self.schema, TableInput=self.whole(name) | {"Name": to})
        self.drop(name)

    def drop(self, name):
        self.client.delete_table(DatabaseName=self.schema, Name=name)
