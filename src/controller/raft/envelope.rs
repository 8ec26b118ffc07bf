//! Who sends a message to whom. It is in the header, so that a stranger's body is never parsed.

use super::format::{GroupId, StoreId};
use super::store::Store;
use crate::controller::peer_list::PeerList;
use crate::net::remoting::Request;
use crate::wire::code::controller::request::RAFT_MESSAGE;

pub struct Envelope {
    pub from: String,
    /// Names, which is all that version 1 has to tell groups apart.
    members: String,
    pub(super) group_id: Option<GroupId>,
    pub(super) from_store: Option<StoreId>,
    to_store: Option<StoreId>,
}

impl Envelope {
    /// A node whose group has no id yet says version 1. Releases of that version ignore the fields that they lack.
    pub fn seal(list: &PeerList, store: &Store, to: &str, to_store: Option<StoreId>) -> Request {
        let request = (Request::new(RAFT_MESSAGE).field("group", &list.group))
            .field("from", &list.own_name)
            .field("fromStore", store.id())
            .field("to", to);
        let request = match store.group_id() {
            Some(group_id) => request.field("raftVersion", 2).field("groupId", group_id),
            None if store.has_history() => {
                request.field("raftVersion", 1).field("members", store.founders().join(";"))
            }
            None => request.field("raftVersion", 1).field("members", list.names().join(";")),
        };
        to_store.into_iter().fold(request, |request, id| request.field("toStore", id))
    }

    /// Succeeds if the message is for a node of this name.
    pub fn open<'a>(list: &PeerList, field: impl Fn(&str) -> Option<&'a str>) -> Result<Self, String> {
        let text = |name| field(name).unwrap_or_default();
        for (name, expected) in
            [("raftVersion", &["1", "2"][..]), ("group", &[&*list.group]), ("to", &[&*list.own_name])]
        {
            if !expected.contains(&text(name)) {
                return Err(format!(
                    "its {name} is \"{:.200}\", but here it is {:?}",
                    text(name),
                    expected.join(" or ")
                ));
            }
        }
        let id =
            |name| field(name).map(str::parse).transpose().map_err(|_| format!("its {name} is no number"));
        Ok(Self {
            from: text("from").to_owned(),
            members: text("members").to_owned(),
            group_id: id("groupId")?,
            from_store: id("fromStore")?,
            to_store: id("toStore")?,
        })
    }

    /// Succeeds if the message is for this very store. One that has no group yet joins the sender's.
    pub async fn admit(&self, store: &Store) -> Result<(), String> {
        match self.to_store {
            Some(id) if id != store.id() => {
                return Err(format!("it is for store {id}, and this is store {}", store.id()));
            }
            None if store.founders().is_empty() => {
                return Err("it is for a store of format 1, and this is a newer one".into());
            }
            None if self.group_id != store.group_id() => return Err("it names no store".into()),
            None if self.group_id.is_none() && self.members != store.founders().join(";") => {
                return Err(format!(
                    "its members are \"{:.200}\", but here they are {:?}",
                    self.members,
                    store.founders()
                ));
            }
            _ => {}
        }
        let own = match self.group_id {
            Some(group_id) => Some(store.join(group_id).await.map_err(|error| error.to_string())?),
            None => store.group_id(),
        };
        match (self.group_id, own) {
            (Some(theirs), Some(own)) if theirs != own => {
                Err(format!("it is from group {theirs}, and this store belongs to group {own}"))
            }
            (None, Some(own)) => Err(format!("it names no group, and this store belongs to group {own}")),
            _ => Ok(()),
        }
    }
}
