//! Creating, growing and deleting topics.

use std::collections::HashMap;

use swarmlog_model::limits::PARTITIONS_MAX;
use swarmlog_model::{RefusalKind, Right, TopicId, TopicName, TopicPolicy};

use super::Handled;
use super::cluster::{all_topics, uuid_of};
use super::configs::{self, Change};
use crate::directory::topic_name;
use crate::door::Door;
use crate::wire::{Code, Failure, NO_THROTTLE, Reader, Uuid, Writer};

/// A count or a factor that is left to the broker.
const DEFAULT: i32 = -1;

struct NewTopic<'a> {
    name: &'a str,
    partitions: i32,
    replicas: i32,
    assignments: Vec<(i32, Vec<i32>)>,
    configs: Vec<(&'a str, Option<&'a str>)>,
}

/// Returns it with its first partition.
pub async fn existing(
    door: &Door,
    right: Right,
    name: &str,
) -> Result<(TopicName, TopicId), Failure> {
    let name = topic_name(&*door.hub, name)?;
    let first =
        door.hub.describe(right, vec![(name.clone(), 0)]).await.pop().expect("it is answered")?;
    Ok((name, first.id))
}

fn check_count(count: i32, after: u32) -> Result<u32, Failure> {
    let allowed =
        u32::try_from(count).ok().filter(|count| (after + 1..=PARTITIONS_MAX).contains(count));
    allowed.ok_or_else(|| {
        let reason =
            format!("the number of partitions must be over {after}, and at most {PARTITIONS_MAX}");
        Code::InvalidPartitions.because(reason)
    })
}

fn check_placement<'a>(
    door: &Door,
    mut replicas: impl Iterator<Item = &'a Vec<i32>>,
) -> Result<(), Failure> {
    match &door.hub.nodes()[..] {
        [only] if !replicas.all(|nodes| *nodes == [only.id]) => {
            Err(Code::InvalidReplicaAssignment.because(format!("the only broker is {}", only.id)))
        }
        [_, _, ..] if replicas.next().is_some() => {
            Err(Code::InvalidReplicaAssignment.because("the cluster places partitions by itself"))
        }
        _ => Ok(()),
    }
}

pub async fn create(door: &Door, request: &mut Reader<'_>, response: &mut Writer) -> Handled {
    let topics = request.each(|request| {
        let (name, partitions, replicas): (_, _, i16) = request.get()?;
        let (assignments, configs) = (request.each(Reader::get)?, request.each(Reader::get)?);
        Ok(NewTopic { name, partitions, replicas: replicas.into(), assignments, configs })
    })?;
    let (_timeout, is_trial): (i32, bool) = (request.get()?, request.get_in(1.., false)?);
    request.end()?;
    let mut answers = Vec::new();
    for topic in &topics {
        answers.push((topic.name, create_one(door, topic, is_trial).await));
    }
    response.put_in(2.., NO_THROTTLE).each(answers, |response, (name, answer)| {
        let ((code, reason), made) = (Code::with_reason(&answer), answer.as_ref().ok());
        response.put(name).put_in(7.., made.map(|made| made.0).unwrap_or_default());
        response.put(code).put_in(1.., reason);
        if response.version >= 5 {
            response.put(made.map_or((-1, -1), |made| (made.1 as i32, 1i16)));
            let settings = made.map(|made| configs::of_topic(door, made.2)).unwrap_or_default();
            response.each(settings, |response, one| one.write_briefly(response));
        }
    });
    Ok(())
}

async fn create_one(
    door: &Door,
    topic: &NewTopic<'_>,
    is_trial: bool,
) -> Result<(Uuid, u32, TopicPolicy), Failure> {
    let name = topic_name(&*door.hub, topic.name)?;
    door.hub.check(Right::Admin, Some(&name))?;
    check_placement(door, topic.assignments.iter().map(|(_, nodes)| nodes))?;
    let partitions = match (topic.partitions, topic.assignments.len()) {
        (DEFAULT, 0) => door.options.default_partitions,
        (count, 0) => check_count(count, 0)?,
        (DEFAULT, count) => check_count(count as i32, 0)?,
        _ => {
            return Err(Code::InvalidRequest
                .because("give a number of partitions or an assignment, not both"));
        }
    };
    if !matches!(topic.replicas, DEFAULT | 1) {
        let reason = "the replication factor must be 1; in a cluster, bookies keep the copies";
        return Err(Code::InvalidReplicationFactor.because(reason));
    }
    let policy = Change::parse(door, &topic.configs)?.apply(TopicPolicy::default());
    if is_trial {
        return match existing(door, Right::Admin, topic.name).await {
            Ok(_) => Err(Code::TopicAlreadyExists.because(format!("topic {name} already exists"))),
            Err(failure) if failure.code != Code::UnknownTopicOrPartition => Err(failure),
            Err(_) => Ok((Uuid::default(), partitions, policy)),
        };
    }
    door.hub.create(name, partitions, policy).await?;
    Ok((uuid_of(existing(door, Right::Admin, topic.name).await?.1), partitions, policy))
}

pub async fn grow(door: &Door, request: &mut Reader<'_>, response: &mut Writer) -> Handled {
    let topics = request.each(|request| {
        Ok((request.get::<(&str, i32)>()?, request.each_or_null(Reader::get::<Vec<i32>>)?))
    })?;
    let (_timeout, is_trial): (i32, bool) = request.get()?;
    request.end()?;
    let mut answers = Vec::new();
    for ((name, count), placement) in topics {
        let grown = async {
            let (name, _) = existing(door, Right::Admin, name).await?;
            let count = check_count(count, door.hub.count_partitions(&name))?;
            check_placement(door, placement.iter().flatten())?;
            match if is_trial { Ok(()) } else { door.hub.grow(name, count).await } {
                Err(refusal) if refusal.kind == RefusalKind::NotAllowed => {
                    Err(Code::InvalidPartitions.because(refusal))
                }
                grown => Ok(grown?),
            }
        };
        answers.push((name, grown.await));
    }
    response.put(NO_THROTTLE).each(answers, |response, (name, answer)| {
        response.put((name, Code::with_reason(&answer)));
    });
    Ok(())
}

pub async fn delete(door: &Door, request: &mut Reader<'_>, response: &mut Writer) -> Handled {
    let topics: Vec<(Option<&str>, Uuid)> = match request.version {
        ..6 => request
            .get::<Vec<&str>>()?
            .into_iter()
            .map(|name| (Some(name), Uuid::default()))
            .collect(),
        _ => request.each(Reader::get)?,
    };
    let _timeout: i32 = request.get()?;
    request.end()?;
    let needs_all = topics.iter().any(|(name, _)| name.is_none());
    let all = if needs_all { all_topics(door).await } else { Ok(Vec::new()) };
    let by_uuid: Result<HashMap<_, _>, _> =
        all.map(|all| all.into_iter().map(|one| (uuid_of(one.1), one)).collect());
    let mut answers = Vec::new();
    for (asked, uuid) in topics {
        let found = match (asked, &by_uuid) {
            (Some(name), _) => existing(door, Right::Admin, name).await,
            (None, Ok(all)) => all
                .get(&uuid)
                .cloned()
                .ok_or_else(|| Code::UnknownTopicId.because("no topic has this id")),
            (None, Err(refusal)) => Err(refusal.clone().into()),
        };
        answers.push(match found {
            Ok((name, first)) => {
                let local = Some(name.local().to_owned());
                (local, uuid_of(first), door.hub.delete(name).await.map_err(Failure::from))
            }
            Err(failure) => (asked.map(String::from), uuid, Err(failure)),
        });
    }
    response.put_in(1.., NO_THROTTLE).each(answers, |response, (name, uuid, answer)| {
        let (code, reason) = Code::with_reason(&answer);
        response.put(name.as_deref()).put_in(6.., uuid).put(code).put_in(5.., reason);
    });
    Ok(())
}
