//! Unity Catalog's REST API, so that other tools find a table by name wherever it has moved, and get keys for it.
//!
//! ```
//! use lakeshift::Warehouse;
//! use lakeshift::server::Server;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let warehouse = Warehouse::open(&folder).await?;
//! let server = Server::bind(warehouse, "127.0.0.1:0".parse()?, "a-long-random-token").await?;
//! println!("Give clients http://{}", server.address());
//! let serving = tokio::spawn(server.serve());
//! # serving.abort();
//! # Ok(())
//! # }
//! ```
//!
//! `connections` takes a request, `caller` finds its principal, and `routes` takes it apart. `visible` finds what that
//! principal may see, `paging` cuts that into pages, and `info` and `spelling` put it as the API does. Whatever goes
//! wrong becomes a reply in `failure`.

mod caller;
mod connections;
mod failure;
mod info;
mod paging;
mod routes;
mod spelling;
mod token;
mod visible;

use std::net::SocketAddr;

use tokio::net::TcpListener;

use self::caller::Gate;
use self::token::Token;
use crate::Warehouse;
use crate::error::{Result, bail, error};

/// Tells clients the names, columns and locations of a warehouse's tables, over plain HTTP.
///
/// A request acts as the principal of its bearer token, which `CREATE TOKEN` makes. For a table on S3 it can get
/// temporary keys, which reach only that table and do only what the principal was granted.
#[derive(Debug)]
pub struct Server {
    gate: Gate,
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    /// Listens on `address`, where port 0 stands for any free one. Besides the catalog's tokens it takes `token`, which
    /// acts as [`Warehouse::user`].
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorClass::InvalidArgument), if the address cannot be listened on or the token is
    /// not 1 to 4096 visible ASCII characters.
    pub async fn bind(warehouse: Warehouse, address: SocketAddr, token: &str) -> Result<Self> {
        Self::listen(Gate { warehouse: warehouse.0, token: Some(Token::new(token)?) }, address).await
    }

    /// Like [`Self::bind`], for a server that takes only the catalog's tokens.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorClass::InvalidArgument), if the address cannot be listened on or the catalog has
    /// no token.
    pub async fn bind_without_token(warehouse: Warehouse, address: SocketAddr) -> Result<Self> {
        if warehouse.0.catalog.tokens().await?.is_empty() {
            bail!(
                InvalidArgument,
                "Nobody could call this server, since there is no bearer token. Run CREATE TOKEN name FOR principal, \
                 or give `lakeshift serve` a long random text in LAKESHIFT_TOKEN."
            );
        }
        Self::listen(Gate { warehouse: warehouse.0, token: None }, address).await
    }

    async fn listen(gate: Gate, address: SocketAddr) -> Result<Self> {
        let failed = |cause: std::io::Error| {
            error!(InvalidArgument, "Cannot listen on {address}: {cause}. Choose another address or port.")
        };
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        Ok(Self { address: listener.local_addr().map_err(failed)?, gate, listener })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until the future is dropped. That closes the port, and lets the requests under way end.
    pub async fn serve(self) -> Result<()> {
        match connections::serve(self.listener, routes::router(self.gate)).await {}
    }
}
