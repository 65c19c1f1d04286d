//! An app's own site, whose one answer the test changes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::response::{IntoResponse, Response};

use super::*;

type Answer = Box<dyn Fn() -> Response + Send>;

#[derive(Clone)]
pub struct Site {
    answer: Arc<Mutex<Answer>>,
    visits: Arc<AtomicUsize>,
}

impl Site {
    pub async fn open(internet: &Internet, host: &str, document: Value) -> Self {
        let site = Self { answer: Arc::new(Mutex::new(Box::new(Response::default))), visits: Arc::default() };
        site.publish(document);
        let served = site.clone();
        let answer = move || {
            served.visits.fetch_add(1, Ordering::SeqCst);
            std::future::ready(served.answer.lock().unwrap()())
        };
        internet.serve(host, Router::new().fallback(answer)).await;
        site
    }

    pub fn publish(&self, document: Value) {
        self.answer(move || axum::Json(document.clone()));
    }

    pub fn answer<R: IntoResponse>(&self, answer: impl Fn() -> R + Send + 'static) {
        *self.answer.lock().unwrap() = Box::new(move || answer().into_response());
    }

    pub fn visits(&self) -> usize {
        self.visits.load(Ordering::SeqCst)
    }
}
