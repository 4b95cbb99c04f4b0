//! Clients that are slow, idle or many.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::start;
use crate::fixture::assert_mentions;

#[test]
fn a_crowd_of_idle_and_half_sent_requests_is_closed_and_keeps_nobody_out() {
    let (_sandbox, client) = start(&[]);
    let starts = [
        "",
        "GET /api/2.1/unity-catalog/catalogs HTTP/1.1\r\nHo",
        "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n{",
    ];
    let connect = |start: &&str| {
        let mut stream = TcpStream::connect(client.address).unwrap();
        stream.write_all(start.as_bytes()).unwrap();
        stream
    };
    let crowd: Vec<_> = starts.iter().cycle().take(300).map(connect).collect();
    assert_eq!(client.try_get("catalogs").status, 200);
    for mut stream in crowd {
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let end = stream.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(ErrorKind::ConnectionReset)), "{end:?}");
    }
}

#[test]
fn more_clients_than_places_are_all_answered() {
    let (_sandbox, client) = start(&[]);
    let request = format!(
        "GET /api/2.1/unity-catalog/catalogs HTTP/1.1\r\nAuthorization: Bearer {}\r\n\r\n",
        super::TOKEN
    );
    let ask = |_| {
        let mut stream = TcpStream::connect(client.address).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    };
    for mut stream in Vec::from_iter((0..150).map(ask)) {
        let mut reply = String::new();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert_mentions(reply, r#""name":"main""#);
    }
}

#[test]
fn a_body_beyond_the_limit_is_refused() {
    let (_sandbox, client) = start(&[]);
    let reply = client.request("POST", "temporary-table-credentials", &" ".repeat(65_537));
    assert_mentions(reply.assert_error(400, "INVALID_ARGUMENT"), "65536 bytes");
}
