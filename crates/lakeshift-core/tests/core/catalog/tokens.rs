//! The server's bearer tokens.

use lakeshift_core::catalog::TokenEntry;
use lakeshift_core::error::ErrorClass;

use super::Site;

on_both_databases! {
    a_token_is_found_by_its_text_until_it_is_dropped,
}

async fn a_token_is_found_by_its_text_until_it_is_dropped(site: Site) {
    let (catalog, other) = (site.open().await, site.open().await);
    let (name, principal) = ("a".to_owned(), "Ann".to_owned());
    let first = TokenEntry { name, principal, comment: None, created_at: 1, expires_at: None };
    let second = TokenEntry {
        name: "b".into(),
        comment: Some("spare".into()),
        expires_at: Some(1 << 42),
        ..first.clone()
    };
    let tokens = [catalog.create_token(&second).await.unwrap(), catalog.create_token(&first).await.unwrap()];
    assert_eq!(other.create_token(&first).await.unwrap_err().class(), ErrorClass::ObjectAlreadyExists);
    assert_eq!(other.tokens().await.unwrap(), [first.clone(), second.clone()]);
    assert_eq!(other.find_token(&tokens[0]).await.unwrap(), Some(second));

    catalog.drop_token("b").await.unwrap();
    assert_eq!(other.find_token(&tokens[0]).await.unwrap(), None);
    assert_eq!(other.find_token(&tokens[1]).await.unwrap(), Some(first));
}
