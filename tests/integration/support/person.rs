//! Someone with a browser, and no JavaScript.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use reqwest::RequestBuilder;
use tower_sessions::cookie::Cookie;

use super::{Assistant, Device, Fetch, Form, Json, Node, Reply, Runner, Value, facts};

pub const PASSWORD: &str = "a long enough password";

/// A clone is another tab of the same browser.
#[derive(Clone)]
pub struct Person {
    pub email: String,
    /// The id of the workspace that they choose at consent.
    pub workspace: String,
    pub node: Node,
    cookies: Arc<Mutex<BTreeMap<String, String>>>,
}

impl Person {
    pub fn anonymous(node: &Node) -> Self {
        Self { email: String::new(), workspace: String::new(), node: node.clone(), cookies: Arc::default() }
    }

    pub async fn signed_in(node: &Node, email: &str, workspace: &str) -> Self {
        let person = Self { email: email.into(), workspace: workspace.into(), ..Self::anonymous(node) };
        person.sign_in(email, PASSWORD).await.is(303);
        person
    }

    /// The same browser, reaching another node.
    pub fn on(&self, node: &Node) -> Self {
        Self { node: node.clone(), ..self.clone() }
    }

    pub fn cookie(&self, name: &str) -> Option<String> {
        self.cookies.lock().unwrap().get(name).cloned()
    }

    pub fn set_cookie(&self, name: &str, value: &str) {
        self.cookies.lock().unwrap().insert(name.into(), value.into());
    }

    /// Sends any request with this browser's cookies, and keeps those of the reply. Follows no redirect.
    pub async fn send(&self, request: RequestBuilder) -> Reply {
        let held: Vec<_> = self.cookies.lock().unwrap().iter().map(|(name, value)| format!("{name}={value}")).collect();
        let reply = request.header("cookie", held.join("; ")).fetch().await;
        for line in reply.headers.get_all("set-cookie") {
            let cookie = Cookie::parse(line.to_str().unwrap()).unwrap();
            if cookie.max_age().is_some_and(|age| !age.is_positive()) {
                self.cookies.lock().unwrap().remove(cookie.name());
            } else {
                self.set_cookie(cookie.name(), cookie.value());
            }
        }
        reply
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send(self.node.get(path)).await
    }

    pub async fn visit(&self, path: &str) -> Reply {
        self.follow(self.get(path).await).await
    }

    /// Follows redirects for as long as they stay on this site.
    pub async fn follow(&self, mut reply: Reply) -> Reply {
        while reply.header("location").starts_with('/') {
            reply = self.get(reply.header("location")).await;
        }
        reply
    }

    pub async fn submit(&self, form: Form) -> Reply {
        self.send(self.node.post(&form.action).fields(&form.fields)).await
    }

    /// Posts what no page offered them, with a sound `csrf` field.
    pub async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let form = self.get("/sign-in").await.form("/sign-in");
        self.send(self.node.post(path).fields(&[&[("csrf", form.get("csrf"))], fields].concat())).await
    }

    pub async fn sign_in(&self, email: &str, password: &str) -> Reply {
        self.submit(self.get("/sign-in").await.form("/sign-in").set("email", email).set("password", password)).await
    }

    pub async fn is_signed_in(&self) -> bool {
        !self.get("/").await.is(303).header("location").starts_with("/sign-in")
    }

    /// From Devices → Add a device.
    pub async fn enrollment_token(&self) -> String {
        let page = self.submit(self.get("/devices").await.form("/devices/add")).await;
        page.is(200).text().split_whitespace().skip_while(|word| *word != "--token").nth(1).unwrap().into()
    }

    /// A real runner, online.
    pub async fn enroll(&self, name: &str) -> Runner {
        let mut runner = Runner::enroll(&self.node, &self.enrollment_token().await, name).await;
        runner.start().await;
        runner
    }

    /// A device that the test drives frame by frame. It has not connected yet.
    pub async fn enroll_by_hand(&self, name: &str) -> Device {
        Device::enroll(&self.node, &self.enrollment_token().await, name, facts(name)).await
    }

    /// Connects a new assistant, choosing this access and approval ceiling at consent.
    pub async fn connect(&self, access: &str, ceiling: &str) -> Assistant {
        Assistant::connect(self, access, ceiling).await
    }

    /// Opens an authorization URL and allows it. The reply redirects to the client.
    pub async fn consent(&self, authorize_url: &str, access: &str, ceiling: &str) -> Reply {
        let form = self.visit(authorize_url).await.form("/oauth/consent").set("workspace", &self.workspace);
        self.submit(form.set("access", access).set("approve", ceiling).set("decision", "allow")).await
    }

    /// Presses a button on an approval's page.
    pub async fn decide(&self, approval: &Value, response: &str) {
        let path = format!("/approvals/{}", approval["approvalId"].str());
        self.submit(self.get(&path).await.form(&path).set("response", response)).await.is(303);
    }

    /// Presses the first Revoke in Settings → Remote MCP.
    pub async fn revoke(&self) {
        self.submit(self.get("/settings/remote-mcp").await.form("/revoke")).await.is(303);
    }
}
