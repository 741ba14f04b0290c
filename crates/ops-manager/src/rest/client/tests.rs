use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

/// A server that gives every request this answer, or none.
async fn client_of(answer: Option<(u16, String)>, timeout: Duration) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut held = Vec::new();
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.read(&mut [0; 4096]).await;
            if let Some((status, body)) = &answer {
                let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", body.len());
                let _ = stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await;
            }
            held.push(stream);
        }
    });
    Client::new(&Endpoint { url, cas: String::new(), trusts_system: false }, None, timeout)
}

#[tokio::test]
async fn an_answer_is_bounded_and_never_quoted() {
    let unexpected = Error::UnexpectedAnswer.to_string();
    for (status, body, want) in [
        (409, r#"{"errorCode": "IN_USE", "detail": "private"}"#.into(), "Ops Manager answered 409 IN_USE"),
        (500, r#"{"errorCode": "something private"}"#.into(), "Ops Manager answered 500"),
        (302, "private".into(), "Ops Manager answered 302"),
        (200, "private".into(), &unexpected),
        (200, r#"{"results": [1], "totalCount": 1000000}"#.into(), &unexpected),
        (200, format!(r#"{{"results": [], "pad": "{}"}}"#, "x".repeat(LARGEST_ANSWER)), &unexpected),
    ] {
        let mut client = client_of(Some((status, body)), Duration::from_secs(600)).await;
        assert_eq!(client.list("/stores").await.unwrap_err().to_string(), want);
    }
}

#[tokio::test]
async fn a_server_that_does_not_answer_times_out() {
    assert_eq!(client_of(None, Duration::from_millis(20)).await.get("/").await, Err(Error::Timeout));
}

#[tokio::test]
async fn a_name_that_resolves_to_the_operators_own_pod_is_not_called() {
    for name in ["localhost", "127.1", "2130706433"] {
        let mut client = client_of(Some((200, "{}".into())), Duration::from_secs(600)).await;
        assert!(client.get("/").await.is_ok(), "the server answers");
        client.url = client.url.replace("127.0.0.1", name);
        let error = client.get("/").await.unwrap_err().to_string();
        assert!(error.contains("loopback or link-local"), "{name}: {error}");
    }
}
