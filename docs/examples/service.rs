//! A web service on 127.0.0.1 that says what each page allocated, and serves its own heap profile.
//!
//!     cargo run --example service 8080 &
//!     curl localhost:8080/hello
//!     go tool pprof -top localhost:8080/debug/pprof/heap

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

#[global_allocator]
static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;

/// The bug: it never frees the page.
fn remember(path: &str) {
    let mut page = String::with_capacity(1 << 20);
    page.push_str(path);
    std::hint::black_box(page.leak());
}

fn respond(mut client: TcpStream) -> io::Result<()> {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("/");
    if path == "/debug/pprof/heap" {
        let profile = hakmem::heap_profile().map_err(io::Error::from_raw_os_error)?;
        client.write_all(b"HTTP/1.0 200 OK\r\n\r\n")?;
        client.write_all(&profile)
    } else {
        let before = hakmem::thread_allocated();
        remember(path);
        let bytes = hakmem::thread_allocated() - before;
        write!(client, "HTTP/1.0 200 OK\r\n\r\nthis page allocated {bytes} bytes\n")
    }
}

fn main() -> io::Result<()> {
    hakmem::start_heap_profile(0);

    let port = std::env::args().nth(1).unwrap_or("0".into());
    let listener = TcpListener::bind(format!("127.0.0.1:{port}"))?;
    eprintln!("listening on {}", listener.local_addr()?);
    for client in listener.incoming() {
        if let Err(error) = client.and_then(respond) {
            eprintln!("{error}");
        }
    }
    Ok(())
}
