//! Acme in mid-work, with one of everything that a request can name.

use reqwest::{Method, RequestBuilder};
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::model::Model;
use super::{
    App, Assistant, Device, EndpointFiles, Fetch, Json, Link, Person, Reply, UNUSED_GATEWAY, Value, encode, json,
    session_of,
};

/// What only Acme's members may read.
pub const PRIVATE_WORDS: [&str; 5] = ["Acme", "owner@example.com", "till-seven", "payroll-figures", "Which ledger"];

pub struct Scene {
    pub app: App,
    /// The owner's. It may operate, and approve what is `low`.
    pub assistant: Assistant,
    pub device: Device,
    /// What each `$name` stands for. No name may begin with another.
    pub ids: Vec<(&'static str, String)>,
    rows_at_first: Vec<String>,
    _kept_running: (Link, Model),
}

impl Scene {
    pub async fn set() -> Self {
        let model = Model::start().await;
        let (endpoint, files) = (model.endpoint(), EndpointFiles::new(&Uuid::nil().to_string(), &[], UNUSED_GATEWAY));
        let app = App::with(move |settings| {
            settings.domain.model = Some(endpoint.clone());
            files.mount(settings);
        })
        .await;
        let mut device = app.owner().enroll_by_hand("till-seven").await;
        let mut link = device.connect().await;
        let assistant = app.owner().connect("operate", "low").await;
        let revoke = app.owner().get("/settings/remote-mcp").await.form("/revoke").action;
        let consent = app.owner().get(&assistant.authorize_url()).await;

        let new_rule = app.owner().get("/permissions").await.form("/permissions/rules");
        app.owner().submit(new_rule.set("effect", "deny").set("text", "shutdown")).await.is(303);
        let made = sqlx::query_as("SELECT r.id::text, d.enrolled_with::text FROM rules r, devices d");
        let (rule, enrollment): (String, String) = made.fetch_one(app.core.db.pool()).await.unwrap();

        let idle = assistant.run(&device.id, "sh -c 'echo earlier'").await;
        assistant.call("cancel_session", session_of(&idle)).await;
        let waiting = assistant.run(&device.id, "sh -c 'echo payroll-figures'").await;
        assistant.prompt(&device.id, "Close the books").await;
        let (turn, question) = (link.take_prompt().await, Uuid::new_v4());
        let questions = json!([{"id": "which", "text": "Which ledger?"}]);
        link.report(turn, json!({"kind": "ask", "request": question, "questions": questions})).await;

        app.owner()
            .post("/settings/members/invite", &[("email", "guest@example.com"), ("role", "viewer")])
            .await
            .is(200);
        // By SQL, since each password hashed would slow every test that sets the scene.
        let people = sqlx::query_as(
            "WITH u AS (INSERT INTO users (id, email, created_at) VALUES (gen_random_uuid(), 'colleague@example.com', now()) RETURNING id)
             INSERT INTO memberships (workspace_id, user_id, role, created_at) SELECT w.id, u.id, 'member', now() FROM u, workspaces w
             RETURNING user_id::text, (SELECT id::text FROM invitations)",
        );
        let (colleague, invitation): (String, String) = people.fetch_one(app.core.db.pool()).await.unwrap();

        // Added last, so that no notice is on its way.
        let webhook = [("format", "slack"), ("url", "https://hooks.example/first")];
        let added = app.owner().post("/settings/notifications/webhooks", &webhook).await;
        let webhook = app.owner().follow(added).await.form("/test").action;

        let ids = vec![
            ("$workspace", app.workspace().into()),
            ("$device", device.id.clone()),
            ("$enrollment", enrollment),
            ("$rule", rule),
            ("$colleague", colleague),
            ("$invitation", invitation),
            ("$client", assistant.client_id.clone()),
            ("$connection", revoke.rsplit('/').nth(1).unwrap().into()),
            ("$webhook", webhook.rsplit('/').nth(1).unwrap().into()),
            ("$consent", consent.redirect_parameter("request").unwrap()),
            ("$idle_session", idle["sessionId"].str().into()),
            ("$session", waiting["sessionId"].str().into()),
            ("$approval", waiting["approval"]["approvalId"].str().into()),
            ("$turn", turn.to_string()),
            ("$question", question.to_string()),
        ];
        Self { rows_at_first: rows(&app).await, app, assistant, device, ids, _kept_running: (link, model) }
    }

    pub fn fill(&self, sample: &str) -> String {
        let filled = self.ids.iter().fold(sample.to_owned(), |text, (name, id)| text.replace(name, id));
        assert!(!filled.contains('$'), "the scene lacks something in {filled}");
        filled
    }

    pub fn arguments(&self, sample: &str) -> Value {
        serde_json::from_str(&self.fill(sample)).unwrap()
    }

    /// `sample` is a JSON object, or fields as in a query. A path's `{name}` takes that field, or else `$name`.
    pub fn request(&self, route: &str, sample: &str) -> Request {
        let (method, path) = route.split_once(' ').unwrap();
        let method = method.replace("ANY", "POST").parse().unwrap();
        let json = sample.starts_with('{').then(|| self.fill(sample));
        let query = if json.is_some() { String::new() } else { self.fill(sample) };
        let fields = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let mut request = Request { method, path: path.into(), fields, json };
        for name in path.split('/').filter_map(parameter) {
            if !request.fields.iter().any(|(key, _)| key == name) {
                request.fields.push((name.into(), self.fill(&format!("${name}"))));
            }
        }
        request
    }

    /// Counts what has happened so far as part of the scene.
    pub async fn settle(&mut self) {
        self.rows_at_first = rows(&self.app).await;
    }

    /// Acme's rows that have come, gone or changed.
    pub async fn changes(&self) -> Vec<String> {
        let (before, now) = (&self.rows_at_first, &rows(&self.app).await);
        before.iter().chain(now).filter(|row| !before.contains(row) || !now.contains(row)).cloned().collect()
    }

    /// The same scene, set again if a request has altered it.
    pub async fn restored(self) -> Self {
        if self.changes().await.is_empty() && self.app.owner().is_signed_in().await {
            return self;
        }
        self.app.stop().await;
        drop(self);
        Self::set().await
    }
}

/// Every row of every table that names Acme, without the columns that only note activity.
async fn rows(app: &App) -> Vec<String> {
    // Reading the audit trail seals it, which would otherwise change its rows at some later moment.
    app.audit("").await;
    let everything = every_row(app).await;
    let ours = format!(
        "SELECT name || (row - 'last_used_at' - 'used_generation' - 'last_seen_at')::text FROM ({everything}) rows
         WHERE $1 IN (row->>'workspace_id', row->>'id')"
    );
    sqlx::query_scalar(AssertSqlSafe(ours)).bind(app.workspace()).fetch_all(app.core.db.pool()).await.unwrap()
}

/// A query for the `name` of each table with each `row` of it, as JSON.
pub async fn every_row(app: &App) -> String {
    let tables = "SELECT string_agg(format('SELECT %L AS name, to_jsonb(t) AS row FROM %I t', tablename, tablename), ' UNION ALL ')
                  FROM pg_tables WHERE schemaname = 'public'";
    sqlx::query_scalar(tables).fetch_one(app.core.db.pool()).await.unwrap()
}

fn parameter(segment: &str) -> Option<&str> {
    Some(segment.strip_prefix('{')?.strip_suffix('}')?.trim_start_matches('*'))
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// With its `{parameters}`, which are among the fields.
    pub path: String,
    pub fields: Vec<(String, String)>,
    pub json: Option<String>,
}

impl Request {
    pub fn with(&self, name: &str, value: &str) -> Self {
        let others = self.fields.iter().filter(|(key, _)| key != name).cloned();
        Self { fields: others.chain([(name.into(), value.into())]).collect(), ..self.clone() }
    }

    /// From this person's browser, with a sound `csrf` field in a form, and perhaps a bearer token.
    pub async fn send(&self, person: &Person, token: Option<&str>) -> Reply {
        let mut fields = self.fields.clone();
        let segments = self.path.split('/').map(|segment| match parameter(segment) {
            Some(name) => fields.remove(fields.iter().position(|(key, _)| key == name).unwrap()).1.replace('\0', "%00"),
            None => segment.into(),
        });
        let path = segments.collect::<Vec<_>>().join("/");
        let begin = |path: &str| -> RequestBuilder {
            let request = person.node.request(self.method.clone(), path);
            token.into_iter().fold(request, RequestBuilder::bearer_auth)
        };
        let request = match &self.json {
            Some(json) => begin(&path).header("content-type", "application/json").body(json.clone()),
            None if self.method == Method::GET => begin(&format!("{path}?{}", encode(&fields))),
            None => {
                fields.push(("csrf".into(), person.get("/sign-in").await.form("/sign-in").get("csrf").into()));
                begin(&path).fields(&fields)
            }
        };
        person.send(request).await
    }
}
