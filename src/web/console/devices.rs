//! The list of devices, and adding one.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::{Fields, Member, PageResult, page, show};
use crate::domain::devices::directory::{self, Device, Filter};
use crate::domain::devices::enrollment::{self, Issued, Terms};
use crate::domain::paging::PageRequest;
use crate::web::App;
use crate::web::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::default().get("/devices", list).post("/devices/add", add)
}

#[derive(Template)]
#[template(path = "devices.html")]
struct DevicesPage<'a> {
    member: &'a Member,
    devices: Vec<Device>,
    next_page: Option<String>,
}

#[derive(Deserialize)]
struct Query {
    cursor: Option<String>,
}

async fn list(State(app): State<App>, member: Member, Fields(query): Fields<Query>) -> PageResult {
    let found = directory::list(&app, &member.permit()?, &Filter::default(), &PageRequest::after(query.cursor)).await?;
    let next_page = found.next_cursor.map(|cursor| show::link("/devices", &[("cursor", &cursor)]));
    page(&DevicesPage { member: &member, devices: found.items, next_page })
}

#[derive(Template)]
#[template(path = "device_add.html")]
struct AddPage<'a> {
    member: &'a Member,
    issued: Issued,
}

async fn add(State(app): State<App>, member: Member) -> PageResult {
    let issued = enrollment::issue(&app, &member.permit()?, Terms::default()).await?;
    page(&AddPage { member: &member, issued })
}
