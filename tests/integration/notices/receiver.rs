//! Someone's https site that takes webhooks.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use tokio::sync::watch;

use crate::support::*;

#[derive(Clone)]
pub struct Post {
    headers: HeaderMap,
    pub body: String,
}

impl Post {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Receiver {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
    status: watch::Sender<Option<u16>>,
}

impl Receiver {
    pub async fn at(internet: &Internet, host: &str) -> Self {
        let (posts, (status, answer)) = (Arc::<Mutex<Vec<Post>>>::default(), watch::channel(Some(204)));
        let kept = posts.clone();
        let take = move |headers: HeaderMap, body: String| {
            let (kept, mut answer) = (kept.clone(), answer.clone());
            async move {
                // Read first, so that a test that has seen a post cannot change its answer.
                let ready = *answer.borrow();
                kept.lock().unwrap().push(Post { headers, body });
                let status = match ready {
                    Some(status) => status,
                    None => answer.wait_for(Option::is_some).await.unwrap().unwrap(),
                };
                StatusCode::from_u16(status).unwrap()
            }
        };
        internet.serve(host, Router::new().route("/private-path", axum::routing::post(take))).await;
        Self { url: format!("https://{host}/private-path"), posts, status }
    }

    /// With `None`, it keeps callers waiting until it is given a status.
    pub fn answer_with(&self, status: Option<u16>) {
        self.status.send_replace(status);
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().unwrap().clone()
    }

    /// Waits for the post with this index.
    pub async fn post(&self, index: usize) -> Post {
        eventually(&format!("post {index} to {}", self.url), async || self.posts().len() > index).await;
        self.posts().swap_remove(index)
    }
}
