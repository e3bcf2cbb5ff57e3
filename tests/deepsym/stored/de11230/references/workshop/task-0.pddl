(define (domain learned)
  (:requirements :strips :typing :negative-preconditions :action-costs)
  (:types thing)
  (:predicates
    ; static: its shade is above about 0.565; where it holds of a, put(a, b) leaves an object in no particular place in 100% of trials, against 7% elsewhere
    (high-shade ?a - thing)
    ; fluent: its lid is near 1
    (lid-high ?a - thing)
    ; fluent: its lid is near 0
    (lid-low ?a - thing)
    ; static: given in the log
    (locked ?a - thing)
    ; fluent: the first is where put leaves it on the second: offset x 0, y 0, z 0.053
    (on ?a - thing ?b - thing)
    ; derived: (on it x) holds for some object x
    (on-something ?a - thing)
    ; event: push_ahead has changed its impact by about +5.02
    (plus-impact-by-push_ahead ?a - thing)
    ; event: push_left has changed its impact by about +5
    (plus-impact-by-push_left ?a - thing)
    ; event: push_ahead has changed its x by about +0.1
    (plus-x-by-push_ahead ?a - thing)
    ; event: push_left has changed its y by about +0.0993
    (plus-y-by-push_left ?a - thing)
    ; static: where it holds of b, put(a, b) leaves an object in no particular place in 100% of trials, against 10% elsewhere
    (put-b-scatters ?a - thing)
    ; derived: (on x it) holds for some object x
    (something-on ?a - thing)
    ; static: two objects are not the same one
    (different ?a - thing ?b - thing)
  )
  (:functions (total-cost) - number)

  ; skill push_ahead(?a), 71 interactions; this outcome has probability 0.993
  (:action push_ahead-1
    :parameters (?a - thing)
    :precondition (and (not (on-something ?a)))
    :effect (and
      (plus-impact-by-push_ahead ?a)
      (plus-x-by-push_ahead ?a)
      (increase (total-cost) 11)))

  ; skill push_left(?a), 70 interactions; this outcome has probability 0.993
  (:action push_left-1
    :parameters (?a - thing)
    :precondition (and (not (on-something ?a)))
    :effect (and
      (plus-impact-by-push_left ?a)
      (plus-y-by-push_left ?a)
      (increase (total-cost) 11)))

  ; skill put(?a, ?b), 50 interactions; this outcome has probability 0.99
  (:action put-1
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (on ?a ?c) (put-b-scatters ?b) (not (something-on ?a)) (not (something-on ?b)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (not (on ?a ?c))
      (not (on-something ?a))
      (not (something-on ?c))
      (increase (total-cost) 11)))

  ; skill put(?a, ?b), 15 interactions; this outcome has probability 0.968
  (:action put-2
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (high-shade ?a) (on ?a ?c) (not (put-b-scatters ?b)) (not (something-on ?a)) (not (something-on ?b)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (not (on ?a ?c))
      (not (on-something ?a))
      (not (something-on ?c))
      (increase (total-cost) 13)))

  ; skill put(?a, ?b), 167 interactions; this outcome has probability 0.925
  (:action put-3
    :parameters (?a - thing ?b - thing)
    :precondition (and (not (high-shade ?a)) (not (on-something ?a)) (not (put-b-scatters ?b)) (not (something-on ?a)) (not (something-on ?b)) (different ?a ?b))
    :effect (and
      (on ?a ?b)
      (on-something ?a)
      (something-on ?b)
      (increase (total-cost) 11)))

  ; skill put(?a, ?b), 167 interactions; this outcome has probability 0.925
  (:action put-4-o1
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (on ?a ?c) (not (high-shade ?a)) (not (put-b-scatters ?b)) (not (something-on ?a)) (not (something-on ?b)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (on ?a ?b)
      (something-on ?b)
      (not (on ?a ?c))
      (not (something-on ?c))
      (increase (total-cost) 18)))

  ; skill put(?a, ?b), 167 interactions; this outcome has probability 0.0716
  (:action put-4-o2
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (on ?a ?c) (not (high-shade ?a)) (not (put-b-scatters ?b)) (not (something-on ?a)) (not (something-on ?b)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (not (on ?a ?c))
      (not (on-something ?a))
      (not (something-on ?c))
      (increase (total-cost) 274)))

  ; skill take(?a), 102 interactions; this outcome has probability 0.995
  (:action take-1
    :parameters (?a - thing ?b - thing)
    :precondition (and (on ?a ?b) (not (something-on ?a)) (different ?a ?b))
    :effect (and
      (not (on ?a ?b))
      (not (on-something ?a))
      (not (something-on ?b))
      (increase (total-cost) 10)))

  ; skill toggle(?a), 13 interactions; this outcome has probability 0.889
  (:action toggle-1
    :parameters (?a - thing)
    :precondition (and (lid-high ?a) (not (locked ?a)))
    :effect (and
      (lid-low ?a)
      (not (lid-high ?a))
      (increase (total-cost) 22)))

  ; skill toggle(?a), 56 interactions; this outcome has probability 0.956
  (:action toggle-2
    :parameters (?a - thing)
    :precondition (and (lid-low ?a) (not (locked ?a)))
    :effect (and
      (lid-high ?a)
      (not (lid-low ?a))
      (increase (total-cost) 15)))
)
(define (problem task)
  (:domain learned)
  (:objects
    a - thing
    b - thing
    c - thing
  )
  (:init
    (lid-low a)
    (lid-low b)
    (lid-low c)
    (locked b)
    (different a b)
    (different a c)
    (different b a)
    (different b c)
    (different c a)
    (different c b)
    (= (total-cost) 0)
  )
  (:goal (and
    (lid-high c)
    (on c b)
  ))
  (:metric minimize (total-cost))
)
