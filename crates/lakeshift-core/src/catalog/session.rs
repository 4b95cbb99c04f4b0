//! A connection that knows its catalog. The other modules give it the steps that their transactions are made of.

use super::among::{Among, KEYS_PER_QUERY};
use super::database::{Connection, Query, Row};
use super::{Catalog, SchemaName, TableName};
use crate::error::Result;
use crate::storage::Location;

pub struct Session<'a> {
    pub catalog: &'a Catalog,
    pub connection: Connection<'a>,
}

impl Catalog {
    pub(super) async fn read(&self) -> Result<Session<'_>> {
        Ok(Session { catalog: self, connection: self.database.read().await? })
    }

    pub(super) async fn write(&self) -> Result<Session<'_>> {
        Ok(Session { catalog: self, connection: self.database.write().await? })
    }

    /// One statement, as a transaction. Returns the number of rows changed.
    pub(super) async fn change(&self, sql: &'static str, values: Values<'_>) -> Result<u64> {
        let mut session = self.write().await?;
        let changed = session.execute(sql, values).await?;
        session.commit().await.map(|()| changed)
    }

    fn query(&self, sql: &'static str, values: Values<'_>) -> Query<'static> {
        values.iter().fold(sqlx::query(sql), |query, value| value.bind_to(query, self))
    }
}

impl Session<'_> {
    /// Returns the number of rows changed.
    pub async fn execute(&mut self, sql: &'static str, values: Values<'_>) -> Result<u64> {
        self.connection.execute(self.catalog.query(sql, values)).await
    }

    pub async fn all(&mut self, sql: &'static str, values: Values<'_>) -> Result<Vec<Row>> {
        self.connection.all(self.catalog.query(sql, values)).await
    }

    pub async fn one(&mut self, sql: &'static str, values: Values<'_>) -> Result<Option<Row>> {
        self.connection.one(self.catalog.query(sql, values)).await
    }

    /// What `read` makes of each row.
    pub async fn select<T>(
        &mut self,
        sql: &'static str,
        values: Values<'_>,
        read: fn(&Catalog, &Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.all(sql, values).await?;
        rows.iter().map(|row| read(self.catalog, row)).collect()
    }

    /// Each `{column}` in `sql` stands for the condition that this column is `among` those.
    pub(super) async fn all_among(&mut self, sql: &'static str, among: &Among) -> Result<Vec<Row>> {
        // Only the numbers of parameters are added to the text.
        let (sql, values) = among.fill(sql);
        self.connection.all(values.into_iter().fold(sqlx::query(sqlx::AssertSqlSafe(sql)), Query::bind)).await
    }

    /// What `read` makes of each such row.
    pub(super) async fn select_among<T>(
        &mut self,
        sql: &'static str,
        among: &Among,
        read: fn(&Catalog, &Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.all_among(sql, among).await?.iter().map(|row| read(self.catalog, row)).collect()
    }

    /// The same for any number of different keys.
    pub(super) async fn select_each<T>(
        &mut self,
        sql: &'static str,
        keys: &[String],
        read: fn(&Catalog, &Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        for keys in keys.chunks(KEYS_PER_QUERY) {
            found.extend(self.select_among(sql, &Among::keys(keys), read).await?);
        }
        Ok(found)
    }

    pub async fn commit(self) -> Result<()> {
        self.connection.commit().await
    }
}

pub type Values<'a> = &'a [&'a dyn Parameter];

/// A value for the next of a statement's `$1`, `$2` and so on. A name fills one for each of its parts.
pub trait Parameter: Sync {
    fn bind_to(&self, query: Query<'static>, catalog: &Catalog) -> Query<'static>;
}

macro_rules! bound_as_they_are {
    ($($plain:ty),*) => {$(
        impl Parameter for $plain {
            fn bind_to(&self, query: Query<'static>, _: &Catalog) -> Query<'static> {
                query.bind(self)
            }
        }
    )*};
}
bound_as_they_are!(&str, String, i64, Option<&str>, Option<String>, Option<i64>);

impl Parameter for u64 {
    fn bind_to(&self, query: Query<'static>, _: &Catalog) -> Query<'static> {
        query.bind(self.cast_signed())
    }
}

impl Parameter for Location {
    fn bind_to(&self, query: Query<'static>, catalog: &Catalog) -> Query<'static> {
        query.bind(catalog.encode(self))
    }
}

impl Parameter for SchemaName {
    fn bind_to(&self, query: Query<'static>, _: &Catalog) -> Query<'static> {
        query.bind(&self.catalog).bind(&self.schema)
    }
}

impl Parameter for TableName {
    fn bind_to(&self, query: Query<'static>, catalog: &Catalog) -> Query<'static> {
        self.schema.bind_to(query, catalog).bind(&self.table)
    }
}
