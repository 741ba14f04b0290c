//! Bounds a port's open connections, so that no client can keep the kubelet or a peer out.

use std::net::IpAddr;

const MAX_CONNECTIONS: usize = 128;

pub struct Connections<T> {
    /// Oldest first.
    open: Vec<(IpAddr, T)>,
    has_ended: fn(&T) -> bool,
}

impl<T> Connections<T> {
    pub fn new(has_ended: fn(&T) -> bool) -> Self {
        Self { open: Vec::new(), has_ended }
    }

    /// If there are too many, returns the one to close: the oldest of the client that has the most.
    #[must_use]
    pub fn admit(&mut self, client: IpAddr, connection: T) -> Option<T> {
        self.open.retain(|(_, connection)| !(self.has_ended)(connection));
        self.open.push((client, connection));
        if self.open.len() <= MAX_CONNECTIONS {
            return None;
        }
        let held = |index: &usize| self.open.iter().filter(|(client, _)| *client == self.open[*index].0).count();
        let oldest = (0..self.open.len()).rev().max_by_key(held)?;
        Some(self.open.remove(oldest).1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_takes_every_connection_pushes_out_only_its_own() {
        let [peer, greedy, kubelet] = [1, 2, 3].map(|last| IpAddr::from([10, 0, 0, last]));
        let clients = [peer].into_iter().chain([greedy; 127]).chain([kubelet, greedy, greedy]);
        let mut connections = Connections::new(|_| false);
        let closed: Vec<_> =
            clients.zip(0..).filter_map(|(client, number)| connections.admit(client, number)).collect();
        assert_eq!(closed, [1, 2, 3]);
    }

    #[test]
    fn one_that_has_ended_takes_no_room() {
        let mut connections = Connections::new(|()| true);
        assert!((0..2 * MAX_CONNECTIONS).all(|_| connections.admit([10, 0, 0, 1].into(), ()).is_none()));
    }
}
