//! Settings → Model: a workspace's own endpoint.

use askama::Template;
use axum::extract::State;

use super::render::page_refusing;
use super::{Fields, Member, PageError, PageResult, done, page};
use crate::domain::Error;
use crate::domain::model::own::{self, Draft, OwnModel};
use crate::web::App;
use crate::web::routes::Routes;

const PATH: &str = "/settings/model";

pub(super) fn routes() -> Routes {
    Routes::default()
        .get(PATH, show)
        .post(PATH, save)
        .post("/settings/model/test", test)
        .post("/settings/model/remove", remove)
}

#[derive(Template)]
#[template(path = "model.html")]
struct ModelPage<'a> {
    member: &'a Member,
    server_has_model: bool,
    saved: Option<OwnModel>,
    /// Its key is never shown.
    draft: Draft,
    error: Option<String>,
}

impl<'a> ModelPage<'a> {
    async fn load(app: &App, member: &'a Member) -> Result<Self, PageError> {
        let saved = own::get(app, &member.permit()?).await?;
        let (url, model) = saved.as_ref().map(|saved| (saved.url.clone(), saved.model.clone())).unwrap_or_default();
        let draft = Draft { url, model, ..Draft::default() };
        Ok(Self { member, server_has_model: app.settings.model.is_some(), saved, draft, error: None })
    }

    fn has_key(&self) -> bool {
        self.saved.as_ref().is_some_and(OwnModel::has_key)
    }

    fn refusing(self, error: &Error) -> PageResult {
        page_refusing(error, &Self { error: Some(error.to_string()), ..self })
    }
}

async fn show(State(app): State<App>, member: Member) -> PageResult {
    page(&ModelPage::load(&app, &member).await?)
}

async fn save(State(app): State<App>, member: Member, Fields(draft): Fields<Draft>) -> PageResult {
    match own::save(&app, &member.permit()?, &draft).await {
        Ok(()) => done(PATH, "Saved. Prompts now go to this model. Test it to be sure that it answers."),
        Err(error) => ModelPage { draft, ..ModelPage::load(&app, &member).await? }.refusing(&error),
    }
}

async fn test(State(app): State<App>, member: Member) -> PageResult {
    match own::test(app.core(), &member.permit()?).await {
        Ok(()) => done(PATH, "The model answered."),
        Err(error) => ModelPage::load(&app, &member).await?.refusing(&error),
    }
}

async fn remove(State(app): State<App>, member: Member) -> PageResult {
    own::remove(&app, &member.permit()?).await?;
    done(PATH, "The model and its key are removed.")
}
