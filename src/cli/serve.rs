//! `lakeshift serve`.

use std::net::SocketAddr;

use crate::server::Server;

use super::runner::SessionFlags;
use super::{Failure, Runner, announce, warnings};

#[derive(clap::Args)]
pub struct Flags {
    /// The IP address and port to listen on. Port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
}

pub fn run(session: &SessionFlags, Flags { listen }: Flags) -> Result<(), Failure> {
    // There is no flag for it, because other users can read a command line.
    let token = std::env::var_os("LAKESHIFT_TOKEN").map(|token| token.to_string_lossy().into_owned());
    if !listen.ip().is_loopback() {
        warnings::print(&format!(
            "there is no TLS, so tokens and storage keys travel to {listen} in the clear. Put a TLS proxy in front."
        ));
    }
    let runner = Runner::on_existing(session)?;
    let served = runner.runtime.interruptible(async {
        let warehouse = runner.warehouse.clone();
        let server = match token.filter(|token| !token.trim().is_empty()) {
            Some(token) => Server::bind(warehouse, listen, &token).await?,
            None => Server::bind_without_token(warehouse, listen).await?,
        };
        announce(&format!("Listening on http://{}", server.address()));
        Ok(server.serve().await?)
    });
    served.map_err(Failure::for_good)
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "give an IP address and a port, such as 127.0.0.1:8080 or [::1]:8080")
}
