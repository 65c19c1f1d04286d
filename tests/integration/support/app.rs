//! One installation: a database, its nodes and its operator.

use std::ops::Deref;

use belayer::domain::access::{self, Origin};
use belayer::domain::accounts::users::{self, User};
use belayer::domain::accounts::{Email, members, workspaces};
use belayer::domain::{audit, upkeep};
use belayer::infra::clock::Clock;

use super::database::Database;
use super::model::Model;
use super::{Inbox, Internet, Node, PASSWORD, Person, Program, SECRET_KEY, Settings, Value, json};

/// Dereferences to its first [`Node`].
pub struct App {
    node: Node,
    owner: Option<Person>,
    tweak: Box<dyn Fn(&mut Settings)>,
    database: Database,
}

impl Deref for App {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl App {
    /// With the workspace Acme, whose owner is signed in.
    pub async fn start() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(tweak: impl Fn(&mut Settings) + 'static) -> Self {
        let mut app = Self::before_setup(tweak).await;
        app.owner = Some(app.founder("owner@example.com", "Acme").await);
        app
    }

    pub async fn with_model() -> (Self, Model) {
        let model = Model::start().await;
        let endpoint = model.endpoint();
        (Self::with(move |settings| settings.domain.model = Some(endpoint.clone())).await, model)
    }

    /// With outside sites that the test sets up.
    pub async fn with_internet() -> (Self, Internet) {
        let internet = Internet::default();
        let reach = internet.reach();
        (Self::with(move |settings| settings.domain.reach = reach.clone()).await, internet)
    }

    /// With an SMTP server that keeps what it is sent.
    pub async fn with_mail() -> (Self, Inbox) {
        let inbox = Inbox::start().await;
        let mailer = inbox.mailer();
        (Self::with(move |settings| settings.domain.mail = Some(mailer.clone())).await, inbox)
    }

    /// With no users.
    pub async fn before_setup(tweak: impl Fn(&mut Settings) + 'static) -> Self {
        let database = Database::create().await;
        let node = Node::start(&database.url, Clock::default(), &tweak).await;
        Self { node, owner: None, tweak: Box::new(tweak), database }
    }

    /// On the same database and clock. It has its own address, like two nodes behind one `public_url`.
    pub async fn add_node(&self) -> Node {
        self.add_node_with(|_| {}).await
    }

    /// As [`Self::add_node`], with settings that could not be known at the start.
    pub async fn add_node_with(&self, more: impl Fn(&mut Settings)) -> Node {
        let first = self.url.trim_start_matches("http://").parse().unwrap();
        let tweak = |settings: &mut Settings| {
            settings.web.origins = belayer::web::origins::Origins::new(first, None, &[]).unwrap();
            (self.tweak)(settings);
            more(settings);
        };
        Node::start(&self.database.url, self.core.clock.clone(), &tweak).await
    }

    pub fn owner(&self) -> &Person {
        self.owner.as_ref().expect("this app has not been set up")
    }

    /// The id of Acme.
    pub fn workspace(&self) -> &str {
        &self.owner().workspace
    }

    /// Adds `<role>@example.com` to Acme, signed in.
    pub async fn member(&self, role: &str) -> Person {
        let user = self.create_user(&format!("{role}@example.com")).await;
        let operator = access::operator(&self.core, self.workspace().parse().unwrap()).await.unwrap();
        members::add(&self.core, &operator.permit().unwrap(), &user, role.parse().unwrap()).await.unwrap();
        Person::signed_in(self, &user.email, self.workspace()).await
    }

    /// The owner of another workspace, signed in.
    pub async fn outsider(&self) -> Person {
        self.founder("outsider@example.com", "Elsewhere").await
    }

    async fn founder(&self, email: &str, name: &str) -> Person {
        let user = self.create_user(email).await;
        let workspace = workspaces::create(&self.core, name, &user, Origin::Cli).await.unwrap();
        Person::signed_in(self, email, &workspace.to_string()).await
    }

    async fn create_user(&self, email: &str) -> User {
        users::create(&self.core, &Email::parse(email).unwrap(), PASSWORD.into()).await.unwrap()
    }

    /// Moves the clock, then does the background work that would have happened meanwhile.
    pub async fn pass(&self, time: time::Duration) {
        self.core.clock.advance(time);
        upkeep::tend_turns(&self.core).await.unwrap();
        upkeep::sweep(&self.core).await.unwrap();
    }

    /// The real `belayer`, on this database. It has the real clock.
    pub fn belayer(&self, arguments: &[&str]) -> Program {
        let program = Program::new(env!("CARGO_BIN_EXE_belayer"), arguments);
        program.env("DATABASE_URL", &self.database.url).env("BELAYER_SECRET_KEY", SECRET_KEY)
    }

    /// `belayer admin` with these words, split at spaces. `$W` stands for Acme's id.
    pub fn admin(&self, words: &str) -> Program {
        let words = words.split(' ').map(|word| if word == "$W" { self.workspace() } else { word });
        self.belayer(&["admin"].into_iter().chain(words).collect::<Vec<_>>())
    }

    /// Acme's audit rows whose action begins with `prefix`, oldest first.
    pub async fn audit(&self, prefix: &str) -> Vec<Value> {
        let operator = access::operator(&self.core, self.workspace().parse().unwrap()).await.unwrap();
        let events = audit::events_after(&self.core, &operator.permit().unwrap(), 0).await.unwrap();
        events.iter().filter(|event| event.action.starts_with(prefix)).map(|event| json!(event)).collect()
    }
}
