//! The read side of Unity Catalog's REST API, so that other tools find a table by name wherever it has moved.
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
//! A request passes `token`, and `routes` takes it apart. `visible` finds what the principal may see, `paging` cuts
//! that into pages, and `info` spells it as the API does. Whatever goes wrong becomes a reply in `failure`.

mod failure;
mod info;
mod paging;
mod routes;
mod token;
mod visible;

use std::net::SocketAddr;

use tokio::net::TcpListener;

use self::token::Token;
use crate::Warehouse;
use crate::error::{Result, error};

/// Tells clients the names, columns and locations of a warehouse's tables, over plain HTTP.
///
/// Whoever has the token sees what [`Warehouse::user`] may see. The server changes nothing and hands out no storage
/// keys, so a client reads the files with its own.
#[derive(Debug)]
pub struct Server {
    warehouse: Warehouse,
    listener: TcpListener,
    address: SocketAddr,
    token: Token,
}

impl Server {
    /// Listens on `address`, where port 0 stands for any free one. Each request must carry `token` as its bearer
    /// token.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorClass::InvalidArgument), if the address cannot be listened on or the token is
    /// not 1 to 4096 visible ASCII characters.
    pub async fn bind(warehouse: Warehouse, address: SocketAddr, token: &str) -> Result<Self> {
        let token = Token::new(token)?;
        let failed = |cause: std::io::Error| {
            error!(InvalidArgument, "Cannot listen on {address}: {cause}. Choose another address or port.")
        };
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        Ok(Self { address: listener.local_addr().map_err(failed)?, warehouse, listener, token })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns only if it fails. Dropping the future closes the port, and leaves open connections to their clients.
    pub async fn serve(self) -> Result<()> {
        let served = axum::serve(self.listener, routes::router(self.warehouse.0, self.token)).await;
        served.map_err(|cause| error!(Internal, "The server failed: {cause}."))
    }
}
