//! Bounds a port's open connections, so that no client can keep the kubelet or a peer out.

use std::net::IpAddr;

use tokio::task::AbortHandle;

const MAX_CONNECTIONS: usize = 128;

/// Oldest first.
#[derive(Default)]
pub struct Seats(Vec<(IpAddr, AbortHandle)>);

impl Seats {
    /// If there are too many, the client that has the most loses its oldest.
    pub fn admit(&mut self, client: IpAddr, connection: AbortHandle) {
        self.0.retain(|(_, connection)| !connection.is_finished());
        self.0.push((client, connection));
        if self.0.len() > MAX_CONNECTIONS {
            let held = |seat: &usize| self.0.iter().filter(|(client, _)| *client == self.0[*seat].0).count();
            let oldest = (0..self.0.len()).rev().max_by_key(held).unwrap_or_default();
            self.0.remove(oldest).1.abort();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_client_that_takes_every_seat_pushes_out_only_itself() {
        let (mut seats, mut tasks) = (Seats::default(), tokio::task::JoinSet::new());
        let [peer, greedy, kubelet] = [1, 2, 3].map(|last| IpAddr::from([10, 0, 0, last]));
        for client in [peer].into_iter().chain([greedy; 200]).chain([kubelet]).chain([greedy; 200]) {
            seats.admit(client, tasks.spawn(std::future::pending::<()>()));
        }
        let others: Vec<_> = seats.0.iter().map(|(client, _)| *client).filter(|client| *client != greedy).collect();
        assert_eq!((others, seats.0.len()), (vec![peer, kubelet], MAX_CONNECTIONS));
        assert!(tasks.join_next().await.unwrap().unwrap_err().is_cancelled());
    }
}
