//! Takes connections, and keeps slow or idle clients from crowding out the others.
//!
//! A connection carries one request. So a client is either sending that or taking its reply, and both have a deadline.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

use super::failure::Code;

/// Half of the files that macOS lets a process open, which leaves the rest for the catalog and the storage.
const MOST_CONNECTIONS: usize = 128;

const TIME_TO_ASK: Duration = Duration::from_secs(10);

/// The same while others wait for a place.
const TIME_TO_ASK_IN_A_CROWD: Duration = Duration::from_secs(1);

const TIME_TO_TAKE_THE_REPLY: Duration = Duration::from_secs(60);

const LARGEST_BODY: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Asking,
    /// The time is ours, and not the client's.
    Working,
    Replying,
}

pub(super) async fn serve(mut listener: TcpListener, router: Router) -> Infallible {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let is_crowded = watch::Sender::new(false);
    loop {
        // This one waits out a failure, such as a lack of file descriptors.
        let (stream, _) = Listener::accept(&mut listener).await;
        is_crowded.send_replace(places.available_permits() == 0);
        let place = places.clone().acquire_owned().await;
        is_crowded.send_replace(false);
        let exchange = exchange(stream, router.clone(), is_crowded.subscribe());
        tokio::spawn(async move {
            exchange.await;
            drop(place);
        });
    }
}

async fn exchange(stream: TcpStream, router: Router, is_crowded: watch::Receiver<bool>) {
    let (phase, watched) = watch::channel(Phase::Asking);
    let service = service_fn(move |request| answer(request, router.clone(), phase.clone()));
    let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
    tokio::select! {
        // A request that has arrived counts, however late we come to look at it.
        biased;
        _ = connection => {}
        () = deadline(watched, is_crowded) => {}
    }
}

async fn answer(
    request: Request<Incoming>,
    router: Router,
    phase: watch::Sender<Phase>,
) -> Result<Response, Infallible> {
    let (head, body) = request.into_parts();
    let body = match axum::body::to_bytes(Body::new(body), LARGEST_BODY).await {
        Ok(body) => Body::from(body),
        Err(cause) => {
            let message = format!("Cannot read the body: {cause}. It may have {LARGEST_BODY} bytes.");
            return Ok(Code::InvalidArgument.failure(message).into_response());
        }
    };
    phase.send_replace(Phase::Working);
    let response = TowerToHyperService::new(router).call(Request::from_parts(head, body)).await;
    phase.send_replace(Phase::Replying);
    response
}

/// Ends when the client has had its time.
async fn deadline(mut phase: watch::Receiver<Phase>, mut is_crowded: watch::Receiver<bool>) {
    let gives_way = async {
        sleep(TIME_TO_ASK_IN_A_CROWD).await;
        if is_crowded.wait_for(|is_crowded| *is_crowded).await.is_err() {
            pending::<()>().await;
        }
    };
    tokio::select! {
        biased;
        _ = phase.wait_for(|phase| *phase != Phase::Asking) => {}
        () = sleep(TIME_TO_ASK) => return,
        () = gives_way => return,
    }
    _ = phase.wait_for(|phase| *phase == Phase::Replying).await;
    sleep(TIME_TO_TAKE_THE_REPLY).await;
}
