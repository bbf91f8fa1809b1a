//! A chat server's core on tokio. A task for each message parses it and sends it to a room, whose
//! own task keeps a history and answers with a digest.

use serde_json::{Value, json};
use std::collections::VecDeque;
use tokio::sync::{mpsc, oneshot};

const ROOMS: u64 = 64;
const HISTORY: usize = 200;
const CLIENTS: u64 = 500;
const MESSAGES_EACH: u64 = 400;

type Post = (Value, oneshot::Sender<String>);

async fn room(mut posts: mpsc::Receiver<Post>) {
    let mut history = VecDeque::new();
    while let Some((message, answer)) = posts.recv().await {
        history.push_front(message);
        history.truncate(HISTORY);
        let latest: Vec<_> = history.iter().take(3).map(|message| &message["user"]).collect();
        answer.send(json!({ "latest": latest }).to_string()).expect("the sender waits");
    }
}

async fn handle(request: String, room: mpsc::Sender<Post>) -> String {
    let (answer, digest) = oneshot::channel();
    let message = serde_json::from_str(&request).expect("a request is JSON");
    room.send((message, answer)).await.expect("the room is open");
    digest.await.expect("the room answers")
}

async fn client(user: u64, rooms: Vec<mpsc::Sender<Post>>) -> usize {
    let mut random = fastrand::Rng::with_seed(user);
    let mut received = 0;
    for number in 0..MESSAGES_EACH {
        let text = "hello ".repeat(random.usize(1..40));
        let request = json!({ "user": format!("user-{user}"), "id": number, "text": text });
        let room = rooms[random.usize(..rooms.len())].clone();
        let digest = tokio::spawn(handle(request.to_string(), room));
        received += digest.await.expect("no task panics").len();
    }
    received
}

async fn serve() -> usize {
    let open = |_| {
        let (sender, posts) = mpsc::channel(32);
        tokio::spawn(room(posts));
        sender
    };
    let rooms: Vec<_> = (0..ROOMS).map(open).collect();
    let clients: tokio::task::JoinSet<_> =
        (0..CLIENTS).map(|user| client(user, rooms.clone())).collect();
    clients.join_all().await.into_iter().sum()
}

fn main() -> std::io::Result<()> {
    hakmem_bench_rust::check_allocator();
    println!("{}", tokio::runtime::Runtime::new()?.block_on(serve()));
    Ok(())
}
