//! Who is looking at a page. Taking one of these as an argument is what makes a page private.

use std::ops::Deref;

use askama::filters::Safe;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Method, header};
use axum::response::{IntoResponse, Redirect};
use time::OffsetDateTime;
use tower_sessions::Session;
use uuid::Uuid;

use super::browser::{cookie, stale_form};
use super::fields::RawFields;
use super::{Browser, PageError, security, show, sign_in};
use crate::domain::Error;
use crate::domain::access::{self, Administer, Caller, Operate};
use crate::domain::accounts::sign_ins::{self, SignIn};
use crate::domain::accounts::workspaces::{self, Membership};
use crate::domain::plans::Billing;
use crate::web::App;

/// The workspace that was last chosen in this browser. It is a preference and grants nothing.
pub(super) const WORKSPACE_COOKIE: &str = "belayer_workspace";

pub struct SignedIn {
    sign_in: SignIn,
    pub browser: Browser,
}

impl Deref for SignedIn {
    type Target = SignIn;

    fn deref(&self) -> &SignIn {
        &self.sign_in
    }
}

impl SignedIn {
    /// If the workspace needs a stronger sign-in, the refusal is a page that says how, and leads back to `next`.
    pub async fn enter(&self, app: &App, workspace: Uuid, next: &str) -> Result<Caller, PageError> {
        match access::member(app, self.user.id, self.proof, workspace).await {
            Err(error @ Error::WeakSignIn { required, .. }) => {
                Err(PageError::instead(security::turn_away(app, self, &error, required, workspace, next).await?))
            }
            entered => Ok(entered?),
        }
    }
}

impl FromRequestParts<App> for SignedIn {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, PageError> {
        let browser: Browser = parts.extensions.get().cloned().ok_or_else(stale_form)?;
        let found = match parts.extensions.get::<Session>().and_then(Session::id) {
            Some(id) => sign_ins::resume(app, &id, browser.address, &browser.user_agent).await?,
            None => None,
        };
        match found {
            Some(_) if !browser.speaks_for_sign_in => Err(stale_form().into()),
            Some(sign_in) => Ok(Self { sign_in, browser }),
            None => Err(PageError::instead(Redirect::to(&sign_in::link(&way_back(parts))).into_response())),
        }
    }
}

/// The page to return to after signing in: this one, or the one that held the form.
fn way_back(parts: &Parts) -> String {
    let referrer = || parts.headers.get(header::REFERER)?.to_str().ok()?.parse().ok();
    let page = if parts.method == Method::POST { referrer() } else { Some(parts.uri.clone()) };
    page.and_then(|page| page.path_and_query().map(ToString::to_string)).unwrap_or_default()
}

/// A signed-in person in one workspace: the one that the form or link names, or else the last one chosen.
pub struct Member {
    pub visitor: SignedIn,
    pub workspaces: Vec<Membership>,
    caller: Caller,
    path: String,
    now: OffsetDateTime,
}

impl Deref for Member {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl FromRequestParts<App> for Member {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, PageError> {
        let visitor = SignedIn::from_request_parts(parts, app).await?;
        let workspaces = workspaces::of_user(app, visitor.user.id).await?;
        let named = RawFields::of(parts).get("workspace").map(|id| id.trim().parse().unwrap_or_default());
        let remembered = cookie(&parts.headers, WORKSPACE_COOKIE).and_then(|id| id.parse::<Uuid>().ok());
        let usual = workspaces.iter().find(|workspace| Some(workspace.id) == remembered).or(workspaces.first());
        let Some(workspace) = named.or(usual.map(|workspace| workspace.id)) else {
            return Err(super::new_workspace::in_none(app, &visitor).await);
        };
        let caller = visitor.enter(app, workspace, &way_back(parts)).await?;
        if named.is_some() {
            visitor.browser.move_to(workspace);
        }
        Ok(Self { caller, visitor, workspaces, path: parts.uri.path().to_owned(), now: app.now() })
    }
}

impl Member {
    /// Moves to whichever of their workspaces holds this approval or session, so that its link works from any.
    pub async fn following(mut self, app: &App, id: Uuid) -> Result<Self, PageError> {
        if self.workspaces.len() > 1
            && let Some(workspace) =
                crate::domain::work::approvals::workspace_holding(app, &self.visitor.user, id).await?
        {
            self.caller = self.visitor.enter(app, workspace, &self.path).await?;
            self.visitor.browser.move_to(workspace);
        }
        Ok(self)
    }

    /// The address at which they reached us.
    pub fn origin(&self) -> &str {
        &self.visitor.browser.origin.url
    }

    /// Whether this page and the one at `path` begin with the same segment.
    pub fn is_in_section_of(&self, path: &str) -> bool {
        self.path.split('/').nth(1) == path.split('/').nth(1)
    }

    /// Whether this page is the one at `path`, or under it.
    pub fn is_at(&self, path: &str) -> bool {
        self.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn billing(&self) -> Billing {
        let here = self.workspaces.iter().find(|workspace| workspace.id == self.workspace);
        here.map_or(Billing::Active, |workspace| workspace.billing)
    }

    pub fn may_operate(&self) -> bool {
        self.may::<Operate>()
    }

    pub fn is_admin(&self) -> bool {
        self.may::<Administer>()
    }

    /// What every form carries. Naming the workspace keeps a form right after a switch in another tab.
    pub fn hidden_fields(&self) -> Safe<String> {
        self.hidden_fields_for(&self.workspace)
    }

    pub fn hidden_fields_for(&self, workspace: &Uuid) -> Safe<String> {
        let csrf = &self.visitor.browser.csrf;
        Safe(format!(
            r#"<input type="hidden" name="csrf" value="{csrf}"><input type="hidden" name="workspace" value="{workspace}">"#
        ))
    }

    pub fn ago(&self, at: &OffsetDateTime) -> Safe<String> {
        show::relative_time(*at, self.now)
    }
}
