//! Who may use the curated endpoints that the operator has mounted at `/mcp/<name>`.

use serde_json::json;
use uuid::Uuid;

use super::access::{Caller, Connect, Operate, Permit, Read};
use super::accounts::{Email, addresses};
use super::plans::Standing;
use super::{Core, Error, Result, audit};

#[derive(Debug, Clone)]
pub struct Mount {
    /// In lower case, as an audience has it.
    pub name: String,
    pub workspace: Uuid,
    pub members: Vec<Email>,
}

/// In any letter case.
pub fn find<'a>(core: &'a Core, name: &str) -> Option<&'a Mount> {
    core.settings.endpoints.iter().find(|mount| mount.name.eq_ignore_ascii_case(name))
}

/// Those of this workspace that the member may connect to.
pub async fn usable<'a>(core: &'a Core, permit: &Permit<'_, Connect>) -> Result<Vec<&'a Mount>> {
    let mut usable = Vec::new();
    for mount in &core.settings.endpoints {
        match mount.admit(core, permit).await {
            Ok(()) => usable.push(mount),
            Err(Error::Forbidden(_)) => {}
            Err(other) => return Err(other),
        }
    }
    Ok(usable)
}

impl Mount {
    /// At consent, and again on every request: the operator's file may have changed since.
    pub async fn admit(&self, core: &Core, caller: &Caller) -> Result<()> {
        if caller.workspace != self.workspace {
            return Err(Error::Forbidden(format!("The endpoint {} belongs to another workspace.", self.name)));
        }
        self.check_chosen(core, &caller.name).await
    }

    /// Any admin can make an account under any address with a copied invitation, so the address must be confirmed.
    pub async fn check_chosen(&self, core: &Core, email: &str) -> Result<()> {
        if self.members.iter().all(|member| member.as_str() != email) {
            return Err(Error::Forbidden(format!(
                "The endpoint {} is only for chosen members, and {email} is not one. Ask whoever runs this server to add you.",
                self.name
            )));
        }
        addresses::check_confirmed(core, email).await
    }

    /// Comes before a tool that only reads is called.
    pub async fn record_read(&self, core: &Core, permit: &Permit<'_, Read>, tool: &str) -> Result<()> {
        self.record(core, permit, tool, "read").await
    }

    /// Comes before any other tool is called.
    pub async fn record_change(&self, core: &Core, permit: &Permit<'_, Operate>, tool: &str) -> Result<()> {
        Standing::of(core, core.db.pool(), permit.workspace).await?.check_not_suspended()?;
        self.record(core, permit, tool, "change").await
    }

    /// Arguments are left out: admins read the trail, and need not be among the chosen.
    async fn record<A>(&self, core: &Core, permit: &Permit<'_, A>, tool: &str, kind: &str) -> Result<()> {
        let mut tx = permit.begin(core).await?;
        let detail = json!({"endpoint": self.name, "tool": tool, "kind": kind});
        audit::record(core, &mut tx, permit, "endpoint.called", detail).await?;
        Ok(tx.commit().await?)
    }
}
